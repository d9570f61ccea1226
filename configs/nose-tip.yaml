# One point of the IMM faces, by a small CNN from scratch.
task: keypoints
base: null
data:
  size: 80x60
  grey: true
model:
  name: cnn
  channels: [16, 24, 32]
options:
  head: dense
  width: 128
  points: [52]
train:
  optimizer: adam
  lr: 1e-3
  batch_size: 4
  epochs: 25
sweep:
  space:
    train.lr: [1e-4, 3e-4, 1e-3, 3e-3]

# All 58 points of the IMM faces, by a deeper CNN from scratch.
task: keypoints
base: null
data:
  size: 160x120
  grey: true
augment:
  rotate: 15
  shift: 10
model:
  name: cnn
  channels: [16, 32, 64, 64, 128]
options:
  head: dense
  width: 256
train:
  optimizer: adam
  lr: 1e-3
  batch_size: 4
  epochs: 50
sweep:
  space:
    train.lr: [3e-4, 1e-3, 3e-3]

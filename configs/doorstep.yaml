# "Is it the postman?": a small CNN from scratch on two folders of camera frames.
task: classify
base: null
data:
  size: 168x95
  val: 0.2
  test: 0
augment:
  zoom: 0.05
model:
  name: cnn
  channels: [32, 32, 64]
options:
  head: flatten
  hidden: [32]
  dropout: 0.5
  output: sigmoid
train:
  optimizer: rmsprop
  lr: 1e-3
  batch_size: 16
  epochs: 25
sweep:
  space:
    train.lr: [1e-4, 3e-4, 1e-3]

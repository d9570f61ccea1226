# The classic box regressor: one convolution on a frozen VGG16.
task: localize
base: null
data:
  size: 96
model:
  name: vgg16.tv_in1k
  frozen: 5
options:
  head: conv
  loss: mae
train:
  optimizer: adam
  lr: 1e-4
  batch_size: 15
  epochs: 100
  patience: 15
sweep:
  space:
    train.lr: [1e-5, 3e-5, 1e-4, 3e-4, 1e-3]

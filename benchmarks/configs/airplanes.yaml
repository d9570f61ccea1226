base: airplanes-rcnn
data:
  size: 48
  val: 0.15
  test: 0
model:
  name: resnet18.tv_in1k
train:
  epochs: 2
sweep:
  space:
    train.lr: [1e-4, 3e-4, 1e-3, 3e-3]
    model.frozen: [4, 5]

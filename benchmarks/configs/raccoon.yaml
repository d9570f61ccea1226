base: raccoon-vgg16
data:
  resplit: true
  val: 0.25
  test: 0
train:
  patience: null
sweep:
  space:
    train.lr: [1e-4, 3e-4, 1e-3, 3e-3]
    train.epochs: [4, 8]

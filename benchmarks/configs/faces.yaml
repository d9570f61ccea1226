base: keypoints
data:
  group: '^\d+'  # the person
  val: 0.2
  test: 0
train:
  epochs: 2
sweep:
  scheduler: none
  space:
    train.lr: [3e-4, 1e-3, 3e-3, 1e-2]
    model.frozen: [2, 3]  # as in the default

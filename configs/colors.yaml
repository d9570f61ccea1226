# RGB values to a colour's name, after Ajinkya Chavan's RGB colour classifier.
task: tabular
base: null
data:
  val: 0.2
  test: 0
model:
  name: mlp
  channels: [16, 128, 64, 16]
train:
  optimizer: adam
  lr: 0.01
  weight_decay: 0.002  # the gradient of an L2 penalty of 0.001 times the sum of squares
  batch_size: 64
  epochs: 500
  precision: fp32
  metric: accuracy  # as in the original, although the classes are skewed
sweep:
  space:
    train.lr: [1e-3, 3e-3, 1e-2]

# Any number of boxes per image, of any number of classes.
task: detect
data:
  size: 256
augment:
  hflip: true
  zoom: 0.3
  shift: 24
  brightness: 0.2
  contrast: 0.2
model:
  name: resnet18.tv_in1k
  frozen: 2
train:
  lr: 3e-3
  backbone_lr: 0.15
  epochs: 13
  batch_size: 8
  weight_decay: 0.05
  schedule: cosine
  warmup: 0.5
sweep:
  examples: 9000
  target_minutes: 6
  space:
    train.lr: {low: 1e-3, high: 5e-3, log: true}
    train.epochs: [9, 13]
    model.frozen: [2, 3]

# A fixed set of points per object: in its box where it has one, else in the whole image.
task: keypoints
data:
  size: 224
augment:
  hflip: true
  zoom: 0.1
  rotate: 10
  shift: 12
  brightness: 0.2
  contrast: 0.2
model:
  name: resnet18.tv_in1k
  frozen: 3
train:
  lr: 3e-3
  backbone_lr: 0.2
  epochs: 15
  batch_size: 8
  weight_decay: 0.05
  schedule: cosine
  warmup: 0.5
sweep:
  target_minutes: 6
  space:
    train.lr: {low: 1e-3, high: 5e-3, log: true}
    train.epochs: [10, 15]
    model.frozen: [2, 3]

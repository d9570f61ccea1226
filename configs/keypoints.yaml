# A fixed set of points per object: in its box where it has one, else in the whole image.
task: keypoints
data:
  size: 224
augment:
  hflip: true
  crop: 0.7
  zoom: 0.15
  rotate: 15
  shift: 12
  brightness: 0.4
  contrast: 0.4
model:
  name: resnet18.tv_in1k
  frozen: 2
train:
  lr: 5e-3
  backbone_lr: 0.15
  epochs: 40
  batch_size: 4
  weight_decay: 0.2
  schedule: cosine
  warmup: 0.5
sweep:
  examples: 7000
  target_minutes: 6
  space:
    train.lr: {low: 2e-3, high: 1e-2, log: true}
    train.epochs: [30, 40]
    model.frozen: [2, 3]

# One box per image, around its largest object.
task: localize
data:
  size: 224
# With reflections alone, the frozen stages run twice per image for the whole sweep.
augment:
  hflip: true
model:
  name: vit_small_patch14_dinov2.lvd142m
  frozen: 4
train:
  lr: 3e-3
  backbone_lr: 0.01
  epochs: 12
  batch_size: 8
  weight_decay: 0.05
  schedule: cosine
  warmup: 1
sweep:
  examples: 6000
  target_minutes: 4
  space:
    train.lr: {low: 1e-3, high: 1e-2, log: true}
    train.epochs: [12, 20]
    model.frozen: [4, 5]

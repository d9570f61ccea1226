# One class per image: a folder per class, or a table of file names and labels.
task: classify
data:
  size: 224
augment:
  hflip: true
model:
  name: resnet50.a1_in1k
  pooled: true
  frozen: 5
train:
  lr: 3e-3
  backbone_lr: 0.1
  epochs: 10
  weight_decay: 0.01
  schedule: cosine
  warmup: 0.5
sweep:
  scheduler: asha
  target_minutes: 3
  space:
    train.lr: {low: 3e-4, high: 3e-2, log: true}
    train.epochs: [5, 10, 20]
    model.frozen: [3, 4, 5]

# One class per image: a folder per class, or a table of file names and labels.
task: classify
data:
  size: 224
# With flips alone, the frozen stages run twice per image for the whole sweep.
augment:
  hflip: true
model:
  name: convnext_tiny.fb_in22k_ft_in1k
  pooled: true
  frozen: 5
train:
  lr: 3e-3
  backbone_lr: 0.03
  epochs: 12
  weight_decay: 0.01
  schedule: cosine
  warmup: 0.5
sweep:
  scheduler: asha
  examples: 8000
  target_minutes: 3
  space:
    train.lr: {low: 3e-4, high: 3e-2, log: true}
    train.epochs: [6, 12]
    model.frozen: [3, 4, 5]

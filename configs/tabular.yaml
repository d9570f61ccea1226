# One class per row of a table with numeric and categorical columns.
task: tabular
model:
  name: mlp
  channels: [128, 128]
train:
  lr: 1e-2
  epochs: 60
  batch_size: 128
  weight_decay: 0.01
  schedule: cosine
  warmup: 1
  precision: fp32
sweep:
  examples: 3000000
  space:
    train.lr: {low: 1e-3, high: 3e-2, log: true}
    train.epochs: [30, 60, 120]
    train.weight_decay: {low: 1e-3, high: 0.3, log: true}
    model.channels: [[64], [128, 128], [256, 256, 256]]

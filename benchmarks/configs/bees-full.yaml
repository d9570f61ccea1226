base: bees.yaml
model:
  frozen: 0
train:
  epochs: 3

task: classify
base: null
data:
  size: 128
augment:
  crop: 0.5
  hflip: true
model:
  name: resnet18.tv_in1k
  pooled: true
train:
  batch_size: 32
  epochs: 4
  weight_decay: 0.01
sweep:
  space:
    train.lr: [1e-4, 3e-4, 1e-3, 3e-3]
    model.frozen: [3, 4, 5]  # through layer2, layer3, layer4

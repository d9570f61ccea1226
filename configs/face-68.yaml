# 68 points per face: ResNet-18 on a grey crop of each face's box.
task: keypoints
base: null
data:
  size: 224
  grey: true
augment:
  rotate: 15
  shift: 10
model:
  name: resnet18.tv_in1k
options:
  head: pooled
  margin: 1.2
  negative_boxes: skip
train:
  optimizer: adam
  lr: 1e-3
  batch_size: 8
  epochs: 20
  schedule: cosine
sweep:
  space:
    train.lr: [1e-4, 3e-4, 1e-3]

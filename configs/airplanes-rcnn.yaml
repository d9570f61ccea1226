# R-CNN: VGG16 looks at each of up to 2,000 regions from selective search. It wants a GPU; on a CPU
# add model.name=resnet18.tv_in1k data.size=48.
task: rcnn
base: null
data:
  size: 224
augment:
  hflip: true
  vflip: true
  rotate: 90
model:
  name: vgg16.tv_in1k
  pooled: true
  frozen: 4
options:
  proposals: 2000
  refine: true
  threshold: 0.7
train:
  optimizer: adam
  lr: 1e-4
  batch_size: 64
  epochs: 2
sweep:
  space:
    train.lr: [1e-4, 3e-4]

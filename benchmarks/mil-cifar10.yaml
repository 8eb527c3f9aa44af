# Bags of airplanes and automobiles, positive when they hold a dog (Le Bescond et al. 2023). A frozen ResNet-50 sees
# every image at 32 pixels. Get the data with `oodbench fetch mil-cifar10`.
name: mil-cifar10
description: Bags of CIFAR-10 images
id:
  train:
    dataset: bags
    of: {dataset: cifar10, split: train, classes: [airplane, automobile, dog], part: [0, 0.8]}
    positive: [dog]
    count: 20000
    seed: 1
  val:
    dataset: bags
    of: {dataset: cifar10, split: train, classes: [airplane, automobile, dog], part: [0.8, 1]}
    positive: [dog]
    count: 4000
    seed: 2
  test:
    dataset: bags
    of: {dataset: cifar10, split: test, classes: [airplane, automobile, dog]}
    positive: [dog]
    count: 400
    seed: 3
ood:
  far:
    places365: {dataset: bags, of: {dataset: places365, split: val}, count: 400, seed: 4}
    svhn: {dataset: bags, of: {dataset: svhn, split: test}, count: 400, seed: 5}
    textures: {dataset: bags, of: {dataset: dtd}, count: 400, seed: 6}
models:
  attention-mil:
    model: attention-mil
    backbone: {model: timm, name: resnet50.tv_in1k, preprocess: {size: 32, squash: true, augment: rotate-flip}}
    expected_accuracy: 90.5
postprocessors: [msp, mls, ebo, odin, dice, knn, instance-knn]
seeds: [0, 1, 2, 3, 4]

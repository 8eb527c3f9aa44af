# Bags of lymph-node patches, positive when one is metastatic (Le Bescond et al. 2023). A frozen ResNet-50 sees every
# image at 96 pixels. Get the data with `oodbench fetch mil-pcam`.
name: mil-pcam
description: Bags of PCAM patches
id:
  train: {dataset: bags, of: {dataset: pcam, split: train, part: [0, 0.8]}, positive: [1], count: 20000, seed: 1}
  val: {dataset: bags, of: {dataset: pcam, split: train, part: [0.8, 1]}, positive: [1], count: 4000, seed: 2}
  test: {dataset: bags, of: {dataset: pcam, split: test}, positive: [1], count: 400, seed: 3}
ood:
  far:
    places365: {dataset: bags, of: {dataset: places365, split: val}, count: 400, seed: 4}
    svhn: {dataset: bags, of: {dataset: svhn, split: test}, count: 400, seed: 5}
    textures: {dataset: bags, of: {dataset: dtd}, count: 400, seed: 6}
models:
  attention-mil:
    model: attention-mil
    backbone: {model: timm, name: resnet50.tv_in1k, preprocess: {size: 96, squash: true, augment: rotate-flip}}
    expected_accuracy: 78.25
postprocessors: [msp, mls, ebo, odin, dice, knn, instance-knn]
seeds: [0, 1, 2, 3, 4]

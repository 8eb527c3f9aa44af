# A stand-in for mil-cifar10: 6,000 of its 15,000 training images, fewer bags, and small outlier sets.
name: cifar10-subset-bags
id:
  train:
    dataset: bags
    of: &train {dataset: arrays, path: "{data_root}/cifar10/train.npz", classes: [0, 1, 5], part: [0, 0.8]}
    positive: [5]
    count: 4000
    seed: 1
  val: {dataset: bags, of: {<<: *train, part: [0.8, 1]}, positive: [5], count: 400, seed: 2}
  test:
    dataset: bags
    of: {dataset: arrays, path: "{data_root}/cifar10/test.npz", classes: [0, 1, 5]}
    positive: [5]
    seed: 3
ood:
  far:
    dtd-10-classes: {dataset: bags, of: {dataset: folder, path: "{data_root}/dtd-10-classes/images"}, seed: 4}
    miniplaces: {dataset: bags, of: {dataset: folder, path: "{data_root}/miniplaces"}, seed: 5}
models:
  attention-mil:
    model: attention-mil
    backbone: {model: timm, name: resnet50.tv_in1k, preprocess: {size: 32, squash: true, augment: rotate-flip}}
    epochs: 2
    views: 1
postprocessors: [msp, ebo, dice, knn, instance-knn]

# The ID bags and the model of mil-cifar10, on the whole of CIFAR-10, against other outliers than the paper's.
# The data root holds CIFAR-10, MNIST and the folders of real test images.
name: cifar10-bags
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
  stand-ins:
    dtd-10-classes: {dataset: bags, of: {dataset: folder, path: "{data_root}/dtd-10-classes/images"}, seed: 4}
    miniplaces: {dataset: bags, of: {dataset: folder, path: "{data_root}/miniplaces"}, seed: 5}
    mnist: {dataset: bags, of: {dataset: mnist, split: test}, seed: 6}
models:
  attention-mil:
    model: attention-mil
    backbone: {model: timm, name: resnet50.tv_in1k, preprocess: {size: 32, squash: true, augment: rotate-flip}}
    expected_accuracy: 90.5
postprocessors: [msp, mls, ebo, odin, dice, knn, instance-knn]
seeds: [0]

# Point --data-root at OpenOOD's `data` folder; its `results` folder, with the checkpoints, lies beside that.
name: openood-cifar10
description: OpenOOD 1.5 on CIFAR-10
id:
  train: {dataset: openood, benchmark: cifar10, name: train_cifar10}
  val: {dataset: openood, benchmark: cifar10, name: val_cifar10}
  test: {dataset: openood, benchmark: cifar10, name: test_cifar10}
  shifted:
    cifar10-c: {dataset: openood, benchmark: cifar10, name: test_cifar10c}
tuning: {dataset: openood, benchmark: cifar10, name: val_tin, drop_shared: true}
ood:
  near:
    cifar100: {dataset: openood, benchmark: cifar10, name: test_cifar100}
    tin: {dataset: openood, benchmark: cifar10, name: test_tin}
  far:
    mnist: {dataset: openood, benchmark: cifar10, name: test_mnist}
    svhn: {dataset: openood, benchmark: cifar10, name: test_svhn}
    texture: {dataset: openood, benchmark: cifar10, name: test_texture}
    places365: {dataset: openood, benchmark: cifar10, name: test_places365}
models:
  resnet18:
    model: openood
    name: resnet18_32x32
    checkpoint: "{data_root}/../results/cifar10_resnet18_32x32_base_e100_lr0.1_default/s{seed}/best.ckpt"
    preprocess: {size: 32, resize: 32, mean: [0.4914, 0.4822, 0.4465], std: [0.2470, 0.2435, 0.2616]}
    expected_accuracy: 95
postprocessors:
  - all
  # Where OpenOOD's settings are not the defaults.
  - klm: {fit_on: val}
  - residual: {fit_on: val}
  - dice: {percentile: 90}
seeds: [0, 1, 2]

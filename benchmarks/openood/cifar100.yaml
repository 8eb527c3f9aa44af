# Point --data-root at OpenOOD's `data` folder; its `results` folder, with the checkpoints, lies beside that.
name: openood-cifar100
description: OpenOOD 1.5 on CIFAR-100
id:
  train: {dataset: openood, benchmark: cifar100, name: train_cifar100}
  val: {dataset: openood, benchmark: cifar100, name: val_cifar100}
  test: {dataset: openood, benchmark: cifar100, name: test_cifar100}
tuning: {dataset: openood, benchmark: cifar100, name: val_tin, drop_shared: true}
ood:
  near:
    cifar10: {dataset: openood, benchmark: cifar100, name: test_cifar10}
    tin: {dataset: openood, benchmark: cifar100, name: test_tin}
  far:
    mnist: {dataset: openood, benchmark: cifar100, name: test_mnist}
    svhn: {dataset: openood, benchmark: cifar100, name: test_svhn}
    texture: {dataset: openood, benchmark: cifar100, name: test_texture}
    places365: {dataset: openood, benchmark: cifar100, name: test_places365}
models:
  resnet18:
    model: openood
    name: resnet18_32x32
    checkpoint: "{data_root}/../results/cifar100_resnet18_32x32_base_e100_lr0.1_default/s{seed}/best.ckpt"
    preprocess: {size: 32, resize: 32, mean: [0.5071, 0.4867, 0.4408], std: [0.2675, 0.2565, 0.2761]}
    expected_accuracy: 77
postprocessors:
  - all
  # Where OpenOOD's settings are not the defaults.
  - klm: {fit_on: val}
  - residual: {fit_on: val}
  - dice: {percentile: 90}
seeds: [0, 1, 2]

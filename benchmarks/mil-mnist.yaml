# Bags of digits, positive when they hold a 5 (Le Bescond et al. 2023). Get the data with `oodbench fetch mil-mnist`.
name: mil-mnist
description: Bags of MNIST digits
id:
  train: {dataset: bags, of: {dataset: mnist, split: train, part: [0, 0.8]}, positive: [5], count: 20000, seed: 1}
  val: {dataset: bags, of: {dataset: mnist, split: train, part: [0.8, 1]}, positive: [5], count: 4000, seed: 2}
  test: {dataset: bags, of: {dataset: mnist, split: test}, positive: [5], count: 400, seed: 3}
ood:
  far:
    fashion-mnist: {dataset: bags, of: {dataset: fashion-mnist, split: test}, count: 400, seed: 4}
    kmnist: {dataset: bags, of: {dataset: kmnist, split: test}, count: 400, seed: 5}
models:
  attention-mil: {model: attention-mil, epochs: 2, preprocess: {mean: 0.1307, std: 0.3081}, expected_accuracy: 94.75}
postprocessors: [msp, mls, ebo, odin, dice, knn, instance-knn]
seeds: [0, 1, 2, 3, 4]

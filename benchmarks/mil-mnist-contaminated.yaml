# The bags of mil-mnist with some instances replaced by foreign ones. The two benchmarks share their trained weights.
name: mil-mnist-contaminated
description: Bags of MNIST digits with some foreign instances
id:
  train: {dataset: bags, of: {dataset: mnist, split: train, part: [0, 0.8]}, positive: [5], count: 20000, seed: 1}
  val: {dataset: bags, of: {dataset: mnist, split: train, part: [0.8, 1]}, positive: [5], count: 4000, seed: 2}
  test: &test {dataset: bags, of: {dataset: mnist, split: test}, positive: [5], count: 400, seed: 3}
ood:
  one-instance:
    fashion-mnist-1: {<<: *test, foreign: &fashion {dataset: fashion-mnist, split: test}, foreign_count: 1, seed: 4}
    kmnist-1: {<<: *test, foreign: &kmnist {dataset: kmnist, split: test}, foreign_count: 1, seed: 5}
  20-percent:
    fashion-mnist-20: {<<: *test, foreign: *fashion, foreign_share: 0.2, seed: 6}
    kmnist-20: {<<: *test, foreign: *kmnist, foreign_share: 0.2, seed: 7}
  50-percent:
    fashion-mnist-50: {<<: *test, foreign: *fashion, foreign_share: 0.5, seed: 8}
    kmnist-50: {<<: *test, foreign: *kmnist, foreign_share: 0.5, seed: 9}
models:
  attention-mil: {model: attention-mil, epochs: 2, preprocess: {mean: 0.1307, std: 0.3081}, expected_accuracy: 94.75}
postprocessors: [msp, mls, ebo, odin, dice, knn, instance-knn]
seeds: [0, 1, 2, 3, 4]

# MNIST against two sets of the same format. Get the data with `oodbench fetch mnist`.
name: mnist
description: MNIST against KMNIST and Fashion-MNIST
id:
  train: {dataset: mnist, split: train, part: [0, 0.9]}
  val: {dataset: mnist, split: train, part: [0.9, 1]}
  test: {dataset: mnist, split: test}
ood:
  near:
    kmnist: {dataset: kmnist, split: test}
  far:
    fashion-mnist: {dataset: fashion-mnist, split: test}
models:
  small-cnn: {model: small-cnn, expected_accuracy: 99}
postprocessors: [msp, mls, ebo, klm, react, dice, knn, mds, odin]

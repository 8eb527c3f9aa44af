# Open-set recognition: under each seed six digits are known, and the other four are OOD. The splits are those
# of Chen et al. 2021 (ARPL). Get the data with `oodbench fetch mnist-open-set`.
name: mnist-open-set
description: Five open-set splits of MNIST, each with six known digits
seeds: [0, 1, 2, 3, 4]
id:
  train:
    dataset: mnist
    split: train
    part: [0, 0.9]
    classes: &known
      by_seed:
        0: [2, 3, 4, 5, 8, 9]
        1: [0, 2, 3, 4, 6, 9]
        2: [2, 3, 4, 5, 6, 8]
        3: [0, 3, 4, 5, 7, 8]
        4: [2, 3, 4, 6, 8, 9]
  val: {dataset: mnist, split: train, part: [0.9, 1], classes: *known}
  test: {dataset: mnist, split: test, classes: *known}
ood:
  near:
    unknown-digits: {dataset: mnist, split: test, classes_except: *known}
models:
  small-cnn: {model: small-cnn, expected_accuracy: 99}
postprocessors: [msp, mls, ebo, openmax, knn, mds]
metrics: [auroc, fpr95_in, oscr]

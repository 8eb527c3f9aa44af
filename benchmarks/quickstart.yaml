# A first run, with nothing to download. A small network learns six of scikit-learn's 8×8 digits; the other four are OOD.
name: quickstart
description: Six digits against the other four, with nothing to download
id:
  train: {dataset: digits, classes: [0, 1, 2, 3, 4, 5], part: [0, 0.6]}
  val: {dataset: digits, classes: [0, 1, 2, 3, 4, 5], part: [0.6, 0.7]}
  test: {dataset: digits, classes: [0, 1, 2, 3, 4, 5], part: [0.7, 1]}
ood:
  near:
    digits-6-7: {dataset: digits, classes: [6, 7]}
    digits-8-9: {dataset: digits, classes: [8, 9]}
models:
  small-cnn: {model: small-cnn}
postprocessors: [msp, mls, ebo, klm, react, dice, knn, mds, odin]

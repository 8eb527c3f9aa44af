name: shapes
description: Triangles, squares and pentagons against polygons that the model never saw.
id:
  train: {dataset: polygons, corners: [3, 4, 5], count: 600, seed: 1}
  calibration: {dataset: polygons, corners: [3, 4, 5], seed: 2}
  test: {dataset: polygons, corners: [3, 4, 5], seed: 3}
ood:
  near:
    hexagons: {dataset: polygons, corners: [6], seed: 4}
  far:
    discs: {dataset: polygons, corners: [60], seed: 5}
models:
  perceptron: {model: perceptron}
postprocessors: [margin, msp, knn]

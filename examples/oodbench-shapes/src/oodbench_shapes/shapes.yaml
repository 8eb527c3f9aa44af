name: shapes
description: Triangles, squares and discs against polygons that the model never saw.
id:
  train: {dataset: polygons, corners: [3, 4, 60], count: 600, seed: 1}
  calibration: {dataset: polygons, corners: [3, 4, 60], seed: 2}
  test: {dataset: polygons, corners: [3, 4, 60], seed: 3}
ood:
  near:
    hexagons: {dataset: polygons, corners: [6], seed: 4}
  far:
    pentagons: {dataset: polygons, corners: [5], seed: 5}
models:
  perceptron: {model: perceptron}
postprocessors: [margin, msp, knn]

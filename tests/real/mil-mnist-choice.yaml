# Where the defaults of instance-knn come from. Only MNIST's training split is read: each outlier bag has one distorted
# digit. The model is that of mil-mnist.
name: mil-mnist-choice
id:
  train: {dataset: bags, of: {dataset: mnist, split: train, part: [0, 0.8]}, positive: [5], count: 20000, seed: 1}
  val: {dataset: bags, of: &digits {dataset: mnist, split: train, part: [0.8, 1]}, positive: [5], count: 4000, seed: 2}
  test: &clean {dataset: bags, of: *digits, positive: [5], count: 400, seed: 3}
ood:
  one-distorted:
    blur: {<<: *clean, foreign: {dataset: distorted, of: *digits, blur: 1.5}, foreign_count: 1, seed: 4}
    noise: {<<: *clean, foreign: {dataset: distorted, of: *digits, noise: 0.2}, foreign_count: 1, seed: 5}
    tiles: {<<: *clean, foreign: {dataset: distorted, of: *digits, tiles: 2}, foreign_count: 1, seed: 6}
    warp: {<<: *clean, foreign: {dataset: distorted, of: *digits, warp: 3}, foreign_count: 1, seed: 7}
models:
  attention-mil: {model: attention-mil, epochs: 2, preprocess: {mean: 0.1307, std: 0.3081}}
postprocessors:
  - instance-knn
  - worst: {use: instance-knn, aggregate: worst}
  - mean: {use: instance-knn, aggregate: mean}
  - attention: {use: instance-knn, aggregate: attention}
  - k-5: {use: instance-knn, k: 5}
  - no-texture: {use: instances, score_with: {knn: {k: 1}}, power: 0.5}
  - embedding: {use: instance-knn, layers: [embedding]}

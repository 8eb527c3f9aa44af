# The protocol of Yang et al. (2023), with the ten rows of its table. The heads' defaults are the paper's too.
# It needs https://storage.googleapis.com/bit_models/BiT-S-R101x1.npz in the data root.
# NINCO's authors found ImageNet objects in 57% of a sample of Species; imagenet.yaml lists the cleaned sets.
name: imagenet-pepr
description: The PEPR paper's protocol and its ten rows
id:
  train: {dataset: imagenet, split: train}
  test: {dataset: imagenet, split: val}
ood:
  mos:
    inaturalist: {dataset: inaturalist}
    sun: {dataset: sun}
    places: {dataset: places}
    textures: {dataset: dtd}
  species:
    amphibians: {dataset: species, group: amphibians, cap: 12800}
    arachnids: {dataset: species, group: arachnids, cap: 12800}
    fish: {dataset: species, group: fish, cap: 12800}
    fungi: {dataset: species, group: fungi, cap: 12800}
    insects: {dataset: species, group: insects, cap: 12800}
    mammals: {dataset: species, group: mammals, cap: 12800}
    microorganisms: {dataset: species, group: microorganisms, cap: 12800}
    mollusks: {dataset: species, group: mollusks, cap: 12800}
    plants: {dataset: species, group: plants, cap: 12800}
    protozoa: {dataset: species, group: protozoa, cap: 12800}
models:
  flat:
    model: flat-head
    backbone: &bit {model: bit, path: "{data_root}/BiT-S-R101x1.npz"}
    views: 10
    steps: 1000
    postprocessors: [msp, mls, klm]
  grouped:
    model: grouped-head
    backbone: *bit
    views: 10
    steps: 1000
    members: 10
    expected_accuracy: 77.4
    postprocessors: [mos, {mos-10: {use: mos, members: 10}}]
  pepr:
    model: pepr-head
    backbone: *bit
    views: 10
    steps: 1000
    members: 10
    expected_accuracy: 75.1
    postprocessors:
      - pepr
      - pepr-10: {use: pepr, members: 10}
      - epow
      - c-pepr
      - c-pepr-10: {use: c-pepr, members: 10}
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]

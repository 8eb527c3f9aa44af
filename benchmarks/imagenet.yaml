# ImageNet-1k against the 14 OOD sets of the PEPR paper, on ResNet-50 with its own head and three trained ones.
# Without the training images, `--skip-missing` runs the methods that do not need them.
name: imagenet
description: ImageNet-1k against the sets of MOS and the Species groups, on ResNet-50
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
  # NINCO's authors found ImageNet objects in 57% of a sample of Species. These sets were checked image by image.
  # With them the overall mean is no longer the paper's, but the mean of each group stays as it is.
  # cleaned:
  #   ninco: {dataset: ninco}
  #   species-cleaned: {dataset: ninco, subset: species}
models:
  resnet50: {model: timm, name: resnet50.tv_in1k, expected_accuracy: 76.1}
  # Each augmented view is one more pass over the training images, shared by the three heads. The paper has 10.
  flat:
    model: flat-head
    backbone: &resnet50 {model: timm, name: resnet50.tv_in1k}
    views: 0
    steps: 1000
    postprocessors: [msp, mls, klm]
  grouped:
    model: grouped-head
    backbone: *resnet50
    views: 0
    steps: 1000
    members: 10
    postprocessors: [mos, {mos-10: {use: mos, members: 10}}]
  pepr:
    model: pepr-head
    backbone: *resnet50
    views: 0
    steps: 1000
    members: 10
    postprocessors:
      - pepr
      - pepr-10: {use: pepr, members: 10}
      - epow
      - c-pepr
      - c-pepr-10: {use: c-pepr, members: 10}
postprocessors: [msp, mls, ebo, klm, gen, react, dice, ash, scale, vim, knn, mds]

# The ten rows of the PEPR paper on Tiny ImageNet's 200 classes, with a smaller backbone and shorter training.
# The data root holds Tiny ImageNet and the folders of real test images. None of the OOD sets is one of the paper's.
name: tiny-imagenet-pepr
id:
  train: {dataset: tiny-imagenet, split: train, cap: 50000}
  test: {dataset: tiny-imagenet, split: val}
ood:
  # At their own size, sharpness alone would give the photographs away.
  stand-ins:
    dtd-10-classes: {dataset: distorted, resize: 64, of: {dataset: folder, path: "{data_root}/dtd-10-classes/images"}}
    miniplaces: {dataset: distorted, resize: 64, of: {dataset: folder, path: "{data_root}/miniplaces/natural"}}
    inat-trees: {dataset: distorted, resize: 64, of: {dataset: folder, path: "{data_root}/inat-trees/images"}}
    flowers: {dataset: distorted, resize: 64, of: {dataset: folder, path: "{data_root}/flowers"}}
    pond-microbes: {dataset: distorted, resize: 64, of: {dataset: folder, path: "{data_root}/pond-microbes"}}
models:
  flat:
    model: flat-head
    backbone: &resnet50 {model: timm, name: resnet50.tv_in1k, preprocess: {size: 128, squash: true}}
    steps: 300
    postprocessors: [msp, mls, klm]
  grouped:
    model: grouped-head
    backbone: *resnet50
    steps: 300
    members: 10
    postprocessors: [mos, {mos-10: {use: mos, members: 10}}]
  pepr:
    model: pepr-head
    backbone: *resnet50
    steps: 300
    members: 10
    postprocessors:
      - pepr
      - pepr-10: {use: pepr, members: 10}
      - epow
      - c-pepr
      - c-pepr-10: {use: c-pepr, members: 10}
seeds: [0]

# The ten rows of the PEPR paper on a few thousand photographs, with a smaller backbone and shorter training.
# The data root is the folder of real test images. None of these sets is one of the paper's.
name: imagenette-pepr
id:
  train: {dataset: folder, path: "{data_root}/imagenette/train"}
  test: {dataset: folder, path: "{data_root}/imagenette/val"}
ood:
  stand-ins:
    dtd-10-classes: {dataset: folder, path: "{data_root}/dtd-10-classes/images"}
    miniplaces: {dataset: folder, path: "{data_root}/miniplaces/natural"}
    inat-trees: {dataset: folder, path: "{data_root}/inat-trees/images"}
    flowers: {dataset: folder, path: "{data_root}/flowers"}
    pond-microbes: {dataset: folder, path: "{data_root}/pond-microbes"}
models:
  flat:
    model: flat-head
    backbone: &resnet18 {model: timm, name: resnet18.a1_in1k}
    views: 2
    steps: 100
    batch_size: 128
    postprocessors: [msp, mls, klm]
  grouped:
    model: grouped-head
    backbone: *resnet18
    views: 2
    steps: 100
    batch_size: 128
    members: 10
    postprocessors: [mos, {mos-10: {use: mos, members: 10}}]
  pepr:
    model: pepr-head
    backbone: *resnet18
    views: 2
    steps: 100
    batch_size: 128
    members: 10
    postprocessors:
      - pepr
      - pepr-10: {use: pepr, members: 10}
      - epow
      - c-pepr
      - c-pepr-10: {use: c-pepr, members: 10}
seeds: [0, 1, 2]

# OpenOOD 1.5 on ImageNet-1k, with torchvision's first ResNet-50 weights.
# Point --data-root at OpenOOD's `data` folder; its `results` folder, with the checkpoints, lies beside that.
name: openood-imagenet1k
description: OpenOOD 1.5 on ImageNet-1k
id:
  train: {dataset: openood, benchmark: imagenet, name: train_imagenet}
  val: {dataset: openood, benchmark: imagenet, name: val_imagenet}
  test: {dataset: openood, benchmark: imagenet, name: test_imagenet}
  shifted:
    imagenet-v2: {dataset: openood, benchmark: imagenet, name: test_imagenet_v2}
    # Already 224×224. OpenOOD does not resize these, so pad_to must equal the model's `resize`.
    imagenet-c: {dataset: openood, benchmark: imagenet, name: test_imagenet_c, pad_to: 256}
    imagenet-r: {dataset: openood, benchmark: imagenet, name: test_imagenet_r}
    imagenet-es: {dataset: openood, benchmark: imagenet, name: test_imagenet_es}
tuning: {dataset: openood, benchmark: imagenet, name: val_openimage_o, drop_shared: true}
ood:
  near:
    ssb-hard: {dataset: openood, benchmark: imagenet, name: test_ssb_hard}
    ninco: {dataset: openood, benchmark: imagenet, name: test_ninco}
  far:
    inaturalist: {dataset: openood, benchmark: imagenet, name: test_inaturalist}
    textures: {dataset: openood, benchmark: imagenet, name: test_textures}
    openimage-o: {dataset: openood, benchmark: imagenet, name: test_openimage_o}
models:
  resnet50:
    model: openood
    name: resnet50
    checkpoint: "{data_root}/../results/pretrained_weights/resnet50_imagenet1k_v1.pth"
    preprocess: {size: 224, resize: 256, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
    expected_accuracy: 76
postprocessors:
  - all
  # Where OpenOOD's settings are not the defaults.
  - klm: {fit_on: val}
  - residual: {fit_on: val, dim: 512}
  - dice: {percentile: 90}
seeds: [0]

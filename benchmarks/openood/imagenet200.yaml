# OpenOOD 1.5 on ImageNet-200, the classes of ImageNet-R.
# Point --data-root at OpenOOD's `data` folder; its `results` folder, with the checkpoints, lies beside that.
name: openood-imagenet200
description: OpenOOD 1.5 on ImageNet-200
id:
  train: {dataset: openood, benchmark: imagenet200, name: train_imagenet200}
  val: {dataset: openood, benchmark: imagenet200, name: val_imagenet200}
  test: {dataset: openood, benchmark: imagenet200, name: test_imagenet200}
  shifted:
    imagenet-v2: {dataset: openood, benchmark: imagenet200, name: test_imagenet200_v2}
    # Already 224×224. OpenOOD does not resize these, so pad_to must equal the model's `resize`.
    imagenet-c: {dataset: openood, benchmark: imagenet200, name: test_imagenet200_c, pad_to: 256}
    imagenet-r: {dataset: openood, benchmark: imagenet200, name: test_imagenet200_r}
tuning: {dataset: openood, benchmark: imagenet200, name: val_openimage_o, drop_shared: true}
ood:
  near:
    ssb-hard: {dataset: openood, benchmark: imagenet200, name: test_ssb_hard}
    ninco: {dataset: openood, benchmark: imagenet200, name: test_ninco}
  far:
    inaturalist: {dataset: openood, benchmark: imagenet200, name: test_inaturalist}
    textures: {dataset: openood, benchmark: imagenet200, name: test_textures}
    openimage-o: {dataset: openood, benchmark: imagenet200, name: test_openimage_o}
models:
  resnet18:
    model: openood
    name: resnet18_224x224
    checkpoint: "{data_root}/../results/imagenet200_resnet18_224x224_base_e90_lr0.1_default/s{seed}/best.ckpt"
    preprocess: {size: 224, resize: 256, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
    expected_accuracy: 86
postprocessors:
  - all
  # Where OpenOOD's settings are not the defaults.
  - klm: {fit_on: val}
  - residual: {fit_on: val}
  - dice: {percentile: 90}
seeds: [0, 1, 2]

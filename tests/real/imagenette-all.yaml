# Every method on real photographs, with a convolutional network and with a transformer, whose features are signed.
name: imagenette-all
id:
  train: {dataset: folder, path: "{data_root}/imagenette/train", part: [0, 0.8]}
  val: {dataset: folder, path: "{data_root}/imagenette/train", part: [0.8, 1]}
  test: {dataset: folder, path: "{data_root}/imagenette/val"}
tuning: {dataset: folder, path: "{data_root}/miniplaces/other"}
ood:
  far:
    dtd-10-classes: {dataset: folder, path: "{data_root}/dtd-10-classes"}
    flowers: {dataset: folder, path: "{data_root}/flowers"}
    pond-microbes: {dataset: folder, path: "{data_root}/pond-microbes"}
models:
  resnet50: {model: timm, name: resnet50.tv_in1k}
  vit-small: {model: timm, name: vit_small_patch16_224.augreg_in21k_ft_in1k}
postprocessors: all

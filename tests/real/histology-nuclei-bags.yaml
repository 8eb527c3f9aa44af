# A stand-in for mil-pcam: 2,400 stained patches, positive where the central nucleus is cancerous. Unpack their archive
# in its own folder first.
name: histology-nuclei-bags
id:
  train:
    dataset: bags
    of: &train {dataset: folder, path: "{data_root}/histology-nuclei/train", part: [0, 0.8]}
    positive: [1_cancer_epithelial]
    count: 4000
    seed: 1
  val: {dataset: bags, of: {<<: *train, part: [0.8, 1]}, positive: [1_cancer_epithelial], count: 400, seed: 2}
  test:
    dataset: bags
    of: &test {dataset: folder, path: "{data_root}/histology-nuclei/test"}
    positive: [1_cancer_epithelial]
    seed: 3
ood:
  far:
    dtd-10-classes: {dataset: bags, of: {dataset: folder, path: "{data_root}/dtd-10-classes/images"}, seed: 4}
    miniplaces: {dataset: bags, of: {dataset: folder, path: "{data_root}/miniplaces"}, seed: 5}
  hard:
    pcam-normal-only: {dataset: bags, of: {dataset: folder, path: "{data_root}/pcam-normal-only"}, seed: 6}
    blur: {dataset: bags, of: {dataset: distorted, of: *test, blur: 1, cap: 300}, seed: 7}
    stain: {dataset: bags, of: {dataset: distorted, of: *test, stain: 1.3, cap: 300}, seed: 8}
models:
  attention-mil:
    model: attention-mil
    backbone: {model: timm, name: resnet50.tv_in1k, preprocess: {size: 100, squash: true}}
    epochs: 2
    augment: false
postprocessors: [msp, ebo, dice, {knn: {k: 50}}, instance-knn]

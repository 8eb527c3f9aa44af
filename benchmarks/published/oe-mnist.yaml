# The MNIST experiment of Hendrycks, Mazeika and Dietterich (2019), with the authors' two checkpoints. The second is the
# first, fine-tuned with outlier exposure. Their figures average random draws of 2,000 OOD images; here each set is
# whole. Get the data and the checkpoints with `oodbench fetch published/oe-mnist`.
name: oe-mnist
description: MNIST with the published networks of outlier exposure
id:
  test: {dataset: mnist, split: test}
ood:
  noise:
    gaussian: {dataset: noise, kind: gaussian, size: 28, channels: 1}
    bernoulli: {dataset: noise, kind: bernoulli, size: 28, channels: 1}
  images:
    cifar10: {dataset: distorted, of: {dataset: cifar10, split: test}, resize: 28}
    fashion-mnist: {dataset: fashion-mnist, split: test}
    inverted-mnist: {dataset: distorted, of: {dataset: mnist, split: test}, invert: true}
models:
  baseline: &network
    model: module
    name: exposure-convnet
    checkpoint: "{data_root}/checkpoints/oe-mnist/baseline_epoch_9.pt"
    preprocess: {size: 28, mean: 0, std: 1}
  exposed:
    <<: *network
    checkpoint: "{data_root}/checkpoints/oe-mnist/oe_tune_epoch_4.pt"
postprocessors: [msp, mls, ebo]
metrics: [misclassification_auroc, misclassification_fpr95_out]
downloads:
  checkpoints/oe-mnist/baseline_epoch_9.pt:
    url: https://raw.githubusercontent.com/hendrycks/outlier-exposure/565311391fab58c3d79016710d4ffcafcb9f0689/MNIST/snapshots/baseline/baseline_epoch_9.pt
    md5: b4ab7a93c38e4014a97d7468d20b095b
  checkpoints/oe-mnist/oe_tune_epoch_4.pt:
    url: https://raw.githubusercontent.com/hendrycks/outlier-exposure/565311391fab58c3d79016710d4ffcafcb9f0689/MNIST/snapshots/oe_tune/oe_tune_epoch_4.pt
    md5: bbbfe3baf8242efeeebf5a446a618956
published:
  source: Hendrycks, Mazeika and Dietterich 2019, the logs in MNIST/snapshots of hendrycks/outlier-exposure
  figures:
    baseline:
      id_accuracy: 99.06
      msp:
        gaussian: {auroc: 99.96, fpr95_out: 0.21}
        bernoulli: {auroc: 99.81, fpr95_out: 1.04}
        cifar10: {auroc: 99.87, fpr95_out: 0.86}
        fashion-mnist: {auroc: 99.31, fpr95_out: 2.96}
        inverted-mnist: {auroc: 98.55, fpr95_out: 5.20}
        misclassification_auroc: 98.45
        misclassification_fpr95_out: 6.56
    exposed:
      id_accuracy: 99.08
      msp:
        gaussian: {auroc: 100, fpr95_out: 0}
        bernoulli: {auroc: 100, fpr95_out: 0}
        cifar10: {auroc: 100, fpr95_out: 0}
        fashion-mnist: {auroc: 99.90, fpr95_out: 0.65}
        inverted-mnist: {auroc: 99.90, fpr95_out: 0.68}
        misclassification_auroc: 98.69
        misclassification_fpr95_out: 4.29

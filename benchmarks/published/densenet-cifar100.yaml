# The baseline of Sastry and Oore (2020, table 5) for CIFAR-100 against CIFAR-10, on the DenseNet-BC-100 that was trained
# for ODIN (Liang et al. 2018). The paper's TNR is 100 − fpr95_in. Its Gram method reads other layers and powers than
# ours, so that row is left out. The address is a third party's copy of the weights, as a state dictionary.
# Get the data and the checkpoint with `oodbench fetch published/densenet-cifar100`.
name: densenet-cifar100
description: CIFAR-100 against CIFAR-10 with ODIN's published DenseNet
id:
  test: {dataset: cifar100, split: test}
ood:
  near:
    cifar10: {dataset: cifar10, split: test}
models:
  densenet-100:
    model: module
    name: densenet-bc
    args: {classes: 100}
    checkpoint: "{data_root}/checkpoints/odin-densenet/densenet_cifar100.pth"
    # (125.3, 123.0, 113.9) and (63.0, 62.1, 66.7) out of 255, for CIFAR-10 and CIFAR-100 alike
    preprocess: {size: 32, mean: [0.491373, 0.482353, 0.446667], std: [0.247059, 0.243529, 0.261569]}
postprocessors: [msp, mls, ebo]
downloads:
  checkpoints/odin-densenet/densenet_cifar100.pth:
    url: https://raw.githubusercontent.com/tyarok9/AE_Detection_Multi_step_Gaussian_Noises/2c55ff3e7606d57f606d27f61a159bac0bfe30e8/pre_trained/densenet_cifar100.pth
    md5: 6645c8794da1fc2d35646ed20d1e666d
published:
  source: Sastry and Oore 2020, table 5
  figures:
    densenet-100:
      id_accuracy: 77.63
      msp:
        cifar10: {auroc: 75.9, fpr95_in: 81.1}

"""The networks that OpenOOD publishes checkpoints for."""

from pathlib import Path
from typing import Literal

from torch import nn
from torchvision import models

from oodbench import Model, Preprocess, Recipe, Stage, Task, UserError, read_checkpoint
from oodbench_plugins.models.checkpoints import restore
from oodbench_plugins.models.torchvision_model import stage_of

CIFAR10 = Recipe(size=32, resize=32, mean=(0.4914, 0.4822, 0.4465), std=(0.2470, 0.2435, 0.2616))
CIFAR100 = Recipe(size=32, resize=32, mean=(0.5071, 0.4867, 0.4408), std=(0.2675, 0.2565, 0.2761))


def resnet18_32x32(num_classes: int) -> nn.Module:
    """ResNet-18 with a stem that keeps a small image's resolution."""
    network: nn.Module = models.resnet18(num_classes=num_classes)
    network.conv1 = nn.Conv2d(3, 64, 3, padding=1, bias=False)
    network.maxpool = nn.Identity()
    return network


NETWORKS = {"resnet18_32x32": resnet18_32x32, "resnet18_224x224": models.resnet18, "resnet50": models.resnet50}


class OpenOOD(Model):
    """One of OpenOOD's ResNets, from its checkpoint, with the preprocessing of its benchmark."""

    name: Literal["resnet18_32x32", "resnet18_224x224", "resnet50"]
    checkpoint: Path | None = None  # needed, except in an ensemble that lists several
    preprocess: Preprocess | None = None

    watches_files = True

    def build(self, task: Task) -> Stage:
        if self.checkpoint is None:
            raise UserError(f"OpenOOD's {self.name} has no weights of its own. Give a `checkpoint`.")
        stored = read_checkpoint(self.checkpoint)
        weights = {name.replace(".shortcut.", ".downsample."): tensor for name, tensor in stored.items()}
        network = restore(lambda count: NETWORKS[self.name](num_classes=count), weights, self.checkpoint)
        return stage_of(network, self._recipe(len(weights["fc.weight"])).changed(self.preprocess))

    def _recipe(self, classes: int) -> Recipe:
        if self.name != "resnet18_32x32":
            return Recipe()
        # OpenOOD's other 32×32 networks learn 6 of CIFAR-10's classes or 50 of CIFAR-100's.
        return CIFAR10 if classes <= 10 else CIFAR100

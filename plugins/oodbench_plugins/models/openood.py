"""The networks that OpenOOD publishes checkpoints for."""

from typing import Any, Literal

from torch import Tensor, nn
from torchvision import models

from oodbench import Recipe, Stage, Task, UserError
from oodbench_plugins.models.checkpoints import USUAL_CLASSES, Restorable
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


class OpenOOD(Restorable):
    """One of OpenOOD's ResNets, from its checkpoint, with the preprocessing of its benchmark."""

    name: Literal["resnet18_32x32", "resnet18_224x224", "resnet50"]

    def build(self, task: Task) -> Stage:
        if self.checkpoint is None:  # it may be left out in an ensemble that lists several
            raise UserError(f"OpenOOD's {self.name} has no weights of its own. Give a `checkpoint`.")
        network, classes = self.restore(self.checkpoint, self._make, _rename_shortcuts)
        return stage_of(network, self._recipe(classes).changed(self.preprocess), classifies=classes > 0)

    def _make(self, classes: int) -> nn.Module:
        network: nn.Module = NETWORKS[self.name](num_classes=classes or USUAL_CLASSES)
        return network

    def _recipe(self, classes: int) -> Recipe:
        if self.name != "resnet18_32x32":
            return Recipe()
        # OpenOOD's other 32×32 networks learn 6 of CIFAR-10's classes or 50 of CIFAR-100's.
        return CIFAR10 if classes <= 10 else CIFAR100


def _rename_shortcuts(network: nn.Module, weights: dict[str, Tensor]) -> dict[str, Any]:
    for name in [name for name in weights if ".shortcut." in name]:
        weights[name.replace(".shortcut.", ".downsample.")] = weights.pop(name)
    return {}

"""Big Transfer (Kolesnikov et al. 2020), from its authors' own files."""

from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
from timm.layers.std_conv import StdConv2d
from timm.models.resnetv2 import ResNetV2

from oodbench import DataError, Model, Preprocess, Recipe, Stage, Task
from oodbench_plugins.models.checkpoints import Uninitialised, require
from oodbench_plugins.models.features import UNREADABLE
from oodbench_plugins.models.timm_model import stage_of

ADDRESS = "https://storage.googleapis.com/bit_models/BiT-S-R101x1.npz"
RECIPE = Recipe(size=480, resize=480, squash=True, mean=(0.5, 0.5, 0.5), std=(0.5, 0.5, 0.5))


class BiT(Model):
    """A Big Transfer ResNet, such as BiT-S R101x1, from its original .npz file."""

    path: Path  # the depth, width and number of classes are read from it
    preprocess: Preprocess | None = None

    watches_files = True
    remedy = f"BiT-S R101x1 is at {ADDRESS}; download it to that path."

    def build(self, task: Task) -> Stage:
        require(self.path, "BiT's weights", self.remedy)
        try:
            network = _network_for(self.path)
            network.load_pretrained(str(self.path))
        except (*UNREADABLE, KeyError, RuntimeError, TypeError) as error:
            raise DataError(f"{self.path} is not a whole BiT file ({error}). {self.remedy}") from error
        return stage_of(network, RECIPE.changed(self.preprocess))


def _network_for(path: Path) -> ResNetV2:
    with path.open("rb") as file, np.load(file) as arrays:
        *_, width, classes = arrays["resnet/head/conv2d/kernel"].shape
        units = {tuple(name.split("/")[1:3]) for name in arrays if name.startswith("resnet/block")}
    depths = Counter(block for block, _ in units)
    with Uninitialised():
        return ResNetV2(
            layers=[depths[block] for block in sorted(depths)],
            num_classes=classes,
            width_factor=width // 2048,
            stem_type="fixed",
            conv_layer=partial(StdConv2d, eps=1e-8),
        )

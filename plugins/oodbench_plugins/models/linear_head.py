"""The last layer of a network whose features were computed elsewhere."""

from pathlib import Path

import torch

from oodbench import DataError, HeadStage, Model, Stage, Task
from oodbench_plugins.models.features import ArrayFile


class LinearHead(Model):
    """A linear classifier from an .npz file with `weight` and optional `bias`, for `features` data."""

    path: Path

    watches_files = True

    def build(self, task: Task) -> Stage:
        width = task.feature_width("Give it data sets of the kind `features`.")
        file = ArrayFile(self.path, "weight")
        weight = file.matrix(width)
        bias = file.numbers("bias") if "bias" in file.arrays else torch.zeros(len(weight))
        rows = {"'bias'": tuple(bias.shape), "a row of the data's logits": task.shapes.get("logits")}
        for name, shape in rows.items():
            if shape not in (None, (len(weight),)):
                raise DataError(
                    f"{self.path}: 'weight' has {len(weight)} classes, but {name} has the shape {shape}. "
                    "Take them from the same network."
                )
        return HeadStage(weight, bias, keeps_logits="logits" in task.shapes)

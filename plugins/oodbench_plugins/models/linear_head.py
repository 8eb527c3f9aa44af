"""The last layer of a network whose features were computed elsewhere."""

from pathlib import Path

import torch
from torch import Tensor, nn

from oodbench import Batch, DataError, Head, Model, Stage, Task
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
        return Linear(weight, bias, keeps_logits="logits" in task.shapes)


class Linear(Stage):
    """Logits that came with the data are kept, and the head is then checked against them."""

    def __init__(self, weight: Tensor, bias: Tensor, keeps_logits: bool) -> None:
        super().__init__()
        self.weight, self.bias, self.keeps_logits = nn.Parameter(weight), nn.Parameter(bias), keeps_logits
        self.shapes = {"logits": (len(weight),)}

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        if self.keeps_logits:
            return {"logits": batch.logits}
        return {"logits": nn.functional.linear(batch.features, self.weight, self.bias)}

    def head(self) -> Head:
        return Head(self.weight.detach(), self.bias.detach())

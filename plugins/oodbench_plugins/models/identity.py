"""No classifier at all."""

from collections.abc import Sequence

from torch import Tensor

from oodbench import Batch, Model, Stage, Task


class Identity(Model):
    """The data's own features, or a frozen backbone's without its classifier."""

    backbone: Model | None = None

    watches_files = True

    def base(self) -> Model | None:
        return self.backbone

    def build(self, task: Task) -> Sequence[Stage]:
        width = task.feature_width("Give it a `backbone`, or data sets of the kind `slides` or `features`.")
        return [FeaturesAlone(width)] if self.backbone and "logits" in task.shapes else []


class FeaturesAlone(Stage):
    """A model that has outputs of its own does not inherit its base's logits."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.shapes = {"features": (width,)}

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        return {"features": batch.features}

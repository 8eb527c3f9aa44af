"""The base class that turns a user's trained slide classifier into a model plugin."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from oodbench.adapters.checkpoints import load_weights, read_checkpoint
from oodbench.adapters.heads import Trace
from oodbench.adapters.logits import to_logits
from oodbench.contract.batch import Batch
from oodbench.contract.network import Head, Stage, Task
from oodbench.contract.plugins import Model
from oodbench.errors import UserError

OUTPUTS = ("features", "logits", "instances.attention")


class SlideModel(Model):
    """Your own trained slide classifier: derive a plugin from this class and write its `module`."""

    checkpoint: Path
    checkpoint_key: str | None = None  # which of several networks in the file

    watches_files = True

    def module(self, width: int) -> nn.Module:
        """The untrained network, for patch features of this width."""
        raise NotImplementedError

    def apply(self, module: nn.Module, patches: Tensor) -> Sequence[Tensor]:
        """From one slide's N×D features to its embedding, its logits and, optionally, N attention weights."""
        return module(patches)  # type: ignore[no-any-return]

    def build(self, task: Task) -> Stage:
        width = task.feature_width("Give it data sets that hold the patch features of slides.")
        module = self.module(width)
        load_weights(module, read_checkpoint(self.checkpoint, self.checkpoint_key), self.checkpoint)
        return SlideBySlide(module.eval(), self.apply, width)


class SlideBySlide(Stage):
    pools = True

    def __init__(self, module: nn.Module, run: Callable[[nn.Module, Tensor], Sequence[Tensor]], width: int) -> None:
        super().__init__()
        self.module, self.run = module, run
        try:
            trace = Trace(module, lambda: self._outputs(torch.randn(16, width)))
        except RuntimeError as error:
            raise UserError(
                f"{type(module).__name__} fails on a slide of 16×{width} features: {error}. "
                "Use the encoder that it was trained on, or adapt the call in `apply`."
            ) from error
        example, self.location = trace.returned, trace.head()
        read = self.location and trace.linear.get(next(iter(self.location.layers), ""))
        self.head_reads_features = bool(read and torch.equal(read[0], example["features"]))
        weights = example.get("instances.attention")
        if weights is not None and (weights.min() < 0 or abs(weights.sum() - 1) > 1e-3):
            raise UserError(f"{type(module).__name__}'s attention must sum to 1. Take its softmax in `apply`.")
        self.shapes = {name: tuple(values.shape[1:]) for name, values in example.items()}

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        slides = [self._outputs(patches) for patches in batch.instances.features.split(batch.sizes.tolist())]
        outputs = {name: torch.cat([slide[name] for slide in slides]) for name in self.shapes}
        if self.location and self.location.form != "logits":
            head = self.head() if self.head_reads_features else None
            outputs["logits"] = head(outputs["features"]) if head else to_logits(outputs["logits"], self.location.form)
        return outputs

    def head(self) -> Head | None:
        return self.location.head(self.module) if self.location else None

    def _outputs(self, patches: Tensor) -> dict[str, Tensor]:
        returned = self.run(self.module, patches)
        if not isinstance(returned, tuple | list) or len(returned) not in (2, 3):
            raise UserError(
                f"{type(self.module).__name__} must return (embedding, logits) or (embedding, logits, attention). "
                "Adapt what it returns in `apply`."
            )
        shapes = (1, -1), (1, -1), (len(patches),)
        return {name: values.reshape(shape) for name, values, shape in zip(OUTPUTS, returned, shapes, strict=False)}

"""Any torch module, or a head alone, as a Model."""

import copy
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from oodbench.adapters.classifier import NetworkStage
from oodbench.adapters.data import as_array
from oodbench.contract.batch import Batch
from oodbench.contract.network import Head, Stage, Task
from oodbench.contract.plugins import Model
from oodbench.errors import UserError, suggest

Output = Literal["logits", "features"]


class Stages(Model):
    """Stages that are made already. The caller's own module is never among them."""

    def __init__(self, *stages: Stage) -> None:
        self.stages = stages

    def build(self, task: Task) -> Sequence[Stage]:
        return self.stages


class ModuleStage(NetworkStage):
    """Its samples are the network's inputs as they are."""

    def prepare(self, sample: Tensor, rng: np.random.Generator | None) -> Tensor:
        return sample

    def normalize(self, prepared: Tensor) -> Tensor:
        return prepared


class HeadStage(Stage):
    """Logits that came with the features are kept, and the run then checks the head against them."""

    def __init__(self, head: Any, shapes: dict[str, tuple[int, ...]]) -> None:
        super().__init__()
        parts = (head.weight, head.bias) if hasattr(head, "weight") else head
        if not isinstance(parts, tuple) or len(parts) != 2:
            raise UserError("head: give an nn.Linear or (weight, bias), or the name of the model's last layer.")
        weight = torch.tensor(as_array(parts[0]), dtype=torch.float32)
        bias = torch.zeros(len(weight)) if parts[1] is None else torch.tensor(as_array(parts[1]), dtype=torch.float32)
        if weight.shape[1:] != shapes.get("features") or bias.shape != weight.shape[:1]:
            raise UserError(
                f"head: its weight is {tuple(weight.shape)} and its bias {tuple(bias.shape)}, but a row of features is "
                f"{shapes.get('features', 'missing')}. The weight must be classes×width."
            )
        self.weight, self.bias, self.given = nn.Parameter(weight), nn.Parameter(bias), "logits" in shapes
        self.shapes = {"logits": (len(weight),)}

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        return {"logits": batch.logits if self.given else self.head()(batch.features)}

    def head(self) -> Head:
        return Head(self.weight, self.bias)


def wrap_module(
    module: nn.Module, example: Tensor, head: Any, output: Output, layers: Sequence[str] | None, input_std: Any
) -> Stages:
    if output not in ("logits", "features"):
        raise UserError(f"output: '{output}' is unknown. {suggest(output, ['logits', 'features'])}")
    names = (name for name, part in _bare(module).named_modules() if part is head)
    if output == "logits" and not isinstance(head, str | None) and (head := next(names, None)) is None:
        raise UserError("head is no part of the model. If the model returns its features, pass output='features'.")
    stage = ModuleStage()
    stage.wrap(_own_copy(_bare(module)), example, output == "logits", head, layers)
    stage.input_std = torch.tensor(as_array(input_std), dtype=torch.float32).view(-1, *[1] * (example.ndim - 1))
    return Stages(stage, *([HeadStage(head, dict(stage.shapes))] if output == "features" and head is not None else []))


def _bare(module: nn.Module) -> nn.Module:
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return _bare(module.module)
    return _bare(module.get_submodule("_orig_mod")) if "_orig_mod" in dict(module.named_children()) else module


def _own_copy(module: nn.Module) -> nn.Module:
    if isinstance(module, torch.jit.ScriptModule):
        raise UserError("A TorchScript module hides its layers. Pass the original, or its features as arrays.")
    # Tensors that a training step left on the module belong to a graph, and refuse to be copied.
    left = (value for part in module.modules() for value in vars(part).values() if isinstance(value, Tensor))
    try:
        network = copy.deepcopy(module, {id(tensor): tensor.detach().clone() for tensor in left})
    except (RuntimeError, TypeError) as error:
        raise UserError(f"The model cannot be copied ({error}). Pass its features and logits as arrays.") from error
    network.cpu().float().eval()
    return network

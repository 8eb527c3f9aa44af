"""Any torch module, or a head alone, as a Model."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from oodbench.contract.batch import Batch
from oodbench.contract.network import Head, Stage, Task, tap
from oodbench.contract.plugins import Model
from oodbench.errors import UserError, suggest
from oodbench.fusion.twins import fused
from oodbench.memory.anatomy import Ending, Trace
from oodbench.memory.data import as_array
from oodbench.memory.fingerprint import digest_tensor, fingerprint

Output = Literal["logits", "features"]


class Wrapped(Model):
    """Stages that are made already. The caller's own module is never among them."""

    fingerprint: str | None

    def __init__(self, stages: Sequence[Stage], fingerprint: str | None) -> None:
        super().__init__(fingerprint=fingerprint)
        self._stages = stages

    def build(self, task: Task) -> Sequence[Stage]:
        return self._stages


class ModuleStage(Stage):
    """Its samples are the network's inputs as they are. Without an `ending`, the network returns features."""

    def __init__(
        self, network: nn.Module, input_shape: Sequence[int], ending: Ending | None, blocks: Sequence[str], std: Tensor
    ) -> None:
        super().__init__()
        self.network, self.input_shape, self.ending, self.blocks = network, input_shape, ending, list(blocks)
        self.register_buffer("std", std)

    @property
    def input_std(self) -> Tensor:  # type: ignore[override]
        return self.get_buffer("std")

    def prepare(self, sample: Tensor, rng: np.random.Generator | None) -> Tensor:
        return sample

    def normalize(self, prepared: Tensor) -> Tensor:
        return prepared

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        if self.ending is None:
            return {"features": self.network(batch.inputs).flatten(1)}
        features, returned = tap(self.network, [self.ending.head], batch.inputs)
        if self.ending.squashed:
            return {"features": features, "logits": self.network.get_submodule(self.ending.head)(features)}
        return {"features": features, "logits": returned if self.ending.key is None else returned[self.ending.key]}

    def head(self) -> Head | None:
        layer = self.ending and self.network.get_submodule(self.ending.head)
        return Head.of(layer) if isinstance(layer, nn.Linear | nn.Conv2d) else None

    def layers(self) -> dict[str, nn.Module]:
        return {name: self.network.get_submodule(name) for name in self.blocks}

    def for_inference(self, count: int) -> Stage:
        return fused(self, count, self.input_shape, keep=[self.ending.head] if self.ending else [])

    def extra_repr(self) -> str:
        return f"{self.ending}, {self.blocks}"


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
) -> Wrapped:
    if output not in ("logits", "features"):
        raise UserError(f"output: '{output}' is unknown. {suggest(output, ['logits', 'features'])}")
    names = (name for name, part in _bare(module).named_modules() if part is head)
    if output == "logits" and not isinstance(head, str | None) and (head := next(names, None)) is None:
        raise UserError("head is no part of the model. If the model returns its features, pass output='features'.")
    network = _own_copy(_bare(module))
    # Before any pass, since a network may note things about itself as it runs.
    content, inputs = fingerprint(network), torch.stack([example, example])
    trace = Trace.of(network, inputs.clone())
    if output == "features" and list(trace.returned) != [None]:
        raise UserError("With output='features' the model must return one tensor. Wrap it in a module that does.")
    for name in layers or ():
        if name not in trace.calls:
            raise UserError(f"layers: the network runs no layer '{name}' once. {suggest(name, trace.calls)}")
    std = torch.tensor(as_array(input_std), dtype=torch.float32).view(-1, *[1] * (example.ndim - 1))
    ending = trace.ending(head) if output == "logits" else None
    stage = ModuleStage(network, example.shape, ending, layers or trace.blocks(), std)
    outputs = stage(Batch(inputs=inputs))
    stage.shapes = shapes = {name: tuple(values.shape[1:]) for name, values in outputs.items()}
    # What it gives on a sample shows a change that no attribute does, such as one to a global variable.
    behaviour = [digest_tensor(values) for values in outputs.values()]
    heads = [HeadStage(head, shapes)] if output == "features" and head is not None else []
    return Wrapped([stage, *heads], content and f"{content}{behaviour}")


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

"""A quicker copy of a convolutional stage for a CPU: traced, rewritten, and checked against the stage."""

import copy
import math
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

import torch
from torch import fx, nn

from oodbench.adapters.convolutions import is_hooked, rewritten
from oodbench.contract.batch import Batch
from oodbench.contract.network import Stage

IMAGE_VALUES = 3 * 224 * 224
# Tracing and checking cost about as much as fusion saves on this many input values.
WORTH_VALUES = 64 * IMAGE_VALUES
MARKS = "oodbench_marks"


def fused(stage: Stage, count: int, shape: Sequence[int], keep: Collection[str] = ()) -> Stage:
    """For `Stage.for_inference`: a copy whose `network` is fused, if that pays over `count` inputs of this shape.

    The network's modules that `keep` names stay as they are. Where no copy gives the stage's outputs, it is the stage.
    """
    normalised = any(isinstance(module, nn.BatchNorm2d) for module in stage.modules())
    pays = count * math.prod(shape) >= WORTH_VALUES and normalised and next(stage.parameters()).is_cpu
    return _fused_copy(stage, shape, keep) if pays and not is_hooked(stage.get_submodule("network")) else stage


class Mark(nn.Identity):
    """Passes on the output of a block that tracing has dissolved, for probes to hook."""


class _MarkingTracer(fx.Tracer):
    def __init__(self, blocks: Sequence[nn.Module], keep: Collection[str]) -> None:
        super().__init__()
        self.blocks, self.keep = blocks, keep

    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return name in self.keep or is_hooked(module) or super().is_leaf_module(module, name)

    def call_module(self, module: nn.Module, *call: Any) -> Any:
        output = super().call_module(module, *call)
        if module not in self.blocks:
            return output
        return self.create_proxy("call_module", f"{MARKS}.{self.blocks.index(module)}", (output,), {})


def _fused_copy(stage: Stage, shape: Sequence[int], keep: Collection[str]) -> Stage:
    dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else torch.float32
    trial = torch.randn(2, *shape, generator=torch.Generator().manual_seed(0))
    try:
        quick = copy.deepcopy(stage)
        network, layers = quick.get_submodule("network"), quick.layers()
        graph = _MarkingTracer(list(layers.values()), keep).trace(network)
        marks = {name: Mark() for name in layers}
        network.add_module(MARKS, nn.ModuleList(marks.values()))
        quick.network = rewritten(fx.GraphModule(network, graph), keep, dtype)
        quick.layers = partial(dict, marks)  # type: ignore[method-assign]
        expected, found = (each(Batch(inputs=trial.clone())) for each in (stage, quick))
    except Exception:  # control flow that cannot be traced, or a torch without these kernels
        return stage
    tolerance = 1e-4 if dtype == torch.float32 else 1e-1
    same = ((found[name] - values).abs().max() <= tolerance * values.abs().max() for name, values in expected.items())
    return quick if all(same) else stage

"""Finding a network's head and blocks by watching one forward pass."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from oodbench.errors import UserError, suggest

MOST_BLOCKS = 5
# What networks apply to their logits before they return them.
SQUASHES = (partial(torch.softmax, dim=1), partial(torch.log_softmax, dim=1), torch.sigmoid)


@dataclass(frozen=True)
class Call:
    layer: nn.Module
    read: Tensor
    gave: Tensor


@dataclass(frozen=True)
class Ending:
    head: str
    key: Any  # where the logits stand in what the network returns; None if it returns them alone
    squashed: bool  # it returns probabilities, from which the logits cannot be had back


@dataclass(frozen=True)
class Trace:
    """The parts that ran exactly once, in the order in which they finished, and the tensors that came out."""

    calls: dict[str, Call]
    returned: dict[Any, Tensor]

    @classmethod
    def of(cls, network: nn.Module, inputs: Tensor) -> Trace:
        calls: dict[str, list[Call]] = {}

        def note(name: str, layer: nn.Module, read: tuple[Any, ...], gave: Any) -> None:
            gave = gave[0] if isinstance(gave, tuple) and gave else gave
            if read and isinstance(read[0], Tensor) and isinstance(gave, Tensor):
                calls.setdefault(name, []).append(Call(layer, read[0], gave.clone()))

        with ExitStack() as hooks:
            for name, layer in network.named_modules():
                hooks.enter_context(layer.register_forward_hook(partial(note, name)))
            try:
                output = network(inputs)
            except Exception as error:
                raise UserError(
                    f"{type(network).__name__} fails on a batch of {inputs.dtype} of the shape {tuple(inputs.shape)}: "
                    f"{error}. The data must yield what the network reads."
                ) from error
        keyed = dict(enumerate(output)) if isinstance(output, list | tuple) else {None: output}
        keyed = dict(output) if isinstance(output, Mapping) else keyed
        returned = {key: value for key, value in keyed.items() if isinstance(value, Tensor)}
        return cls({name: made[0] for name, made in calls.items() if len(made) == 1}, returned)

    def ending(self, head: str | None) -> Ending:
        """The last linear layer to run whose width is that of something returned, unless `head` names another."""
        linear = {name: call for name, call in self.calls.items() if isinstance(call.layer, nn.Linear | nn.Conv2d)}
        if head is not None and head not in linear:
            raise UserError(f"head: the network runs no linear layer '{head}' once. {suggest(head, linear)}")
        returned = {"logits": self.returned["logits"]} if "logits" in self.returned else self.returned
        for name in [head] if head is not None else [name for name in reversed(linear) if _classifies(linear[name])]:
            layer, gave = linear[name].layer, linear[name].gave
            fitting = {key: value for key, value in returned.items() if value.shape[1:] == layer.weight.shape[:1]}  # type: ignore[index]
            for key, value in fitting.items():
                if gave.shape == value.shape and any(torch.allclose(squash(gave), value) for squash in SQUASHES):
                    return Ending(name, key, squashed=True)
            if fitting:
                same = (key for key, value in fitting.items() if torch.equal(value.flatten(), gave.flatten()))
                return Ending(name, next(same, next(iter(fitting))), squashed=False)
        raise UserError(
            "No linear layer of the network gives what it returns. Name its last one with head='NAME', "
            "or pass output='features' if it is no classifier."
        )

    def blocks(self) -> list[str]:
        """A few of the outermost parts that give maps, spread from shallow to deep."""
        maps = [name for name, call in self.calls.items() if name and call.gave.ndim in (3, 4) and _learns(call.layer)]
        found = _outermost(maps)
        while len(found) == 1 and (inner := _outermost([name for name in maps if name.startswith(f"{found[0]}.")])):
            found = inner
        places = np.linspace(0, len(found) - 1, min(len(found), MOST_BLOCKS))
        return [found[round(place)] for place in places]


def _classifies(call: Call) -> bool:
    """Inner layers of transformers and of residual blocks can have the width of the output too."""
    layer = call.layer
    pointwise = isinstance(layer, nn.Conv2d) and layer.kernel_size == (1, 1) and layer.bias is not None
    return pointwise or call.read.ndim == 2


def _learns(layer: nn.Module) -> bool:
    return any(parameter.ndim > 1 for parameter in layer.parameters())


def _outermost(names: list[str]) -> list[str]:
    return [name for name in names if not any(name.startswith(f"{other}.") for other in names)]

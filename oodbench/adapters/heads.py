"""Finding a network's head and blocks by watching one forward pass."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from oodbench.contract.network import Head
from oodbench.errors import UserError, suggest

MOST_BLOCKS = 5
# What networks apply to their logits before they return them.
SQUASHES = (partial(torch.softmax, dim=1), partial(torch.log_softmax, dim=1), torch.sigmoid)


def tap(network: nn.Module, heads: Sequence[str], inputs: Tensor) -> tuple[Tensor, Any]:
    """Run any network. Gives what its named last layers read, averaged to a row per sample, and what it returns."""
    read: list[Tensor] = []
    with ExitStack() as hooks:
        for layer in map(network.get_submodule, heads):
            hooks.enter_context(
                layer.register_forward_pre_hook(lambda layer, given: read.append(_rows(layer, given[0])))
            )
        returned = network(inputs)
    # A lone input is passed on as it is, so that gradients of the logits reach it.
    return read[0] if len(read) == 1 else torch.stack(read).mean(0), returned


def _rows(layer: nn.Module, read: Tensor) -> Tensor:
    rows: Tensor = torch.atleast_2d(read.movedim(1, -1) if isinstance(layer, nn.Conv2d) else read)
    return rows if rows.ndim == 2 else rows.flatten(1, -2).mean(1)


@dataclass(frozen=True)
class HeadLocation:
    layers: tuple[str, ...]  # one, or the two of a distilled network, whose outputs are averaged
    key: Any  # where the logits stand in what the network returns; None if it returns them alone
    squashed: bool  # it returns probabilities, from which the logits cannot be had back
    linear: bool  # the logits are the layer's output on one row of features

    def of(self, network: nn.Module) -> Head | None:
        layer = network.get_submodule(self.layers[0])
        return Head.of(layer) if self.linear and isinstance(layer, nn.Linear | nn.Conv2d) else None


class Trace:
    """The parts that ran exactly once, in the order in which they finished, and the tensors that came out."""

    def __init__(self, network: nn.Module, inputs: Tensor, call: Callable[[Tensor], Any] | None = None) -> None:
        self.network, runs = network, Counter[str]()
        dimensions: dict[str, int] = {}
        linear: dict[str, tuple[Tensor, Tensor]] = {}

        def note(name: str, layer: nn.Module, read: tuple[Any, ...], gave: Any) -> None:
            gave = gave[0] if isinstance(gave, tuple) and gave else gave
            if read and isinstance(read[0], Tensor) and isinstance(gave, Tensor):
                runs[name], dimensions[name] = runs[name] + 1, gave.ndim
                if isinstance(layer, nn.Linear) or (isinstance(layer, nn.Conv2d) and layer.kernel_size == (1, 1)):
                    linear[name] = _rows(layer, read[0]).clone(), _rows(layer, gave).clone()

        with ExitStack() as hooks, torch.no_grad():
            for name, layer in network.named_modules():
                hooks.enter_context(layer.register_forward_hook(partial(note, name)))
            try:
                output = (call or network)(inputs)
            except UserError:
                raise
            except Exception as error:
                raise UserError(
                    f"{type(network).__name__} fails on a batch of {inputs.dtype} of the shape {tuple(inputs.shape)}: "
                    f"{error}. The data must yield what the network reads."
                ) from error
        keyed = dict(enumerate(output)) if isinstance(output, list | tuple) else {None: output}
        keyed = dict(output) if isinstance(output, Mapping) else keyed
        self.returned: dict[Any, Tensor] = {key: value for key, value in keyed.items() if isinstance(value, Tensor)}
        self.dimensions = {name: count for name, count in dimensions.items() if runs[name] == 1}
        self.linear = {name: rows for name, rows in linear.items() if runs[name] == 1}

    def head(self, named: str | None = None) -> HeadLocation | None:
        """The last linear layer to run whose width is that of something returned, unless another is named."""
        if named is not None and named not in self.linear:
            raise UserError(f"head: the network runs no linear layer '{named}' once. {suggest(named, self.linear)}")
        returned = {"logits": self.returned["logits"]} if "logits" in self.returned else self.returned
        names = [name for name in reversed(self.linear) if self._classifies(name)] if named is None else [named]
        found = []
        for name in names:
            gave = self.linear[name][1]
            for key, value in ((key, value) for key, value in returned.items() if value.shape == gave.shape):
                pair = [other for other in names if self.linear[other][1].shape == gave.shape][:2]
                if any(torch.allclose(squash(gave), value) for squash in SQUASHES):
                    return HeadLocation((name,), key, squashed=True, linear=True)
                if _close(gave, value):
                    return HeadLocation((name,), key, squashed=False, linear=True)
                averaged = _close(torch.stack([self.linear[other][1] for other in pair]).mean(0), value)
                found.append(HeadLocation(tuple(pair[::-1]) if averaged else (name,), key, False, linear=False))
        return found[0] if found else None

    def blocks(self) -> list[str]:
        """A few of the outermost parts that give maps, spread from shallow to deep."""
        maps = [name for name, count in self.dimensions.items() if name and count in (3, 4) and self._learns(name)]
        found = _outermost(maps)
        while len(found) == 1 and (inner := _outermost([name for name in maps if name.startswith(f"{found[0]}.")])):
            found = inner
        places = np.linspace(0, len(found) - 1, min(len(found), MOST_BLOCKS))
        return [found[round(place)] for place in places]

    def _classifies(self, name: str) -> bool:
        """Inner layers of transformers and of residual blocks can have the width of the output too."""
        layer = self.network.get_submodule(name)
        return layer.bias is not None if isinstance(layer, nn.Conv2d) else self.dimensions[name] <= 2

    def _learns(self, name: str) -> bool:
        return any(parameter.ndim > 1 for parameter in self.network.get_submodule(name).parameters())


def _close(ours: Tensor, theirs: Tensor) -> bool:
    return bool((ours - theirs).abs().max() <= 1e-4 * theirs.abs().max())


def _outermost(names: list[str]) -> list[str]:
    return [name for name in names if not any(name.startswith(f"{other}.") for other in names)]

"""Finding a network's logits, head and blocks by watching one forward pass."""

import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from oodbench.adapters.logits import logit_form, to_logits
from oodbench.contract.network import Head, LogitForm
from oodbench.errors import UserError, suggest

MOST_BLOCKS = 5


def tap(network: nn.Module, heads: Sequence[str], inputs: Tensor, **more: Tensor) -> tuple[Tensor, Any]:
    """Run any network. Gives what its named last layers read, averaged to a row per sample, and what it returns."""
    return HeadLocation(None, tuple(heads)).run(network, lambda: network(inputs, **more))  # type: ignore[return-value]


@dataclass(frozen=True)
class HeadLocation:
    key: Any  # where the logits stand in what the network returns; None if it returns them alone
    layers: tuple[str, ...] = ()  # whose inputs are the features: one, or the two of a distilled network
    side: Literal["input", "output"] = "input"  # where the head is no layer of its own, the last one before it serves
    scale: float | None = None  # the logits are so many times the layer's output, if they are linear in the features
    form: LogitForm = "logits"  # of what the network returns

    def run(self, network: nn.Module, call: Callable[[], Any]) -> tuple[Tensor | None, Any]:
        """The features, and what the call returns."""
        seen: list[Tensor] = []

        def keep(layer: nn.Module, read: tuple[Tensor, ...], gave: Any = None) -> None:
            seen.append(_rows(layer, read[0] if gave is None else gave))

        with ExitStack() as hooks:
            for layer in map(network.get_submodule, self.layers):
                register = layer.register_forward_pre_hook if self.side == "input" else layer.register_forward_hook
                hooks.enter_context(register(keep))
            returned = call()
        # A lone input is passed on as it is, so that gradients of the logits reach it.
        return torch.stack(seen).mean(0) if len(seen) > 1 else next(iter(seen), None), returned

    def outputs(self, network: nn.Module, call: Callable[[], Any]) -> dict[str, Tensor]:
        features, returned = self.run(network, call)
        values = returned if self.key is None else returned[self.key]
        if self.form != "logits" and features is not None and (head := self.head(network)):
            return {"features": features, "logits": head(features)}
        logits = to_logits(values.reshape(len(values), -1), self.form)
        return {"logits": logits} if features is None else {"features": features, "logits": logits}

    def head(self, network: nn.Module) -> Head | None:
        if self.scale is None:
            return None
        head = Head.of(network.get_submodule(self.layers[0]))  # type: ignore[arg-type]
        return Head(self.scale * head.weight, self.scale * head.bias)


def _rows(layer: nn.Module, values: Tensor) -> Tensor:
    rows: Tensor = torch.atleast_2d(
        values.movedim(1, -1) if values.ndim == 4 and not isinstance(layer, nn.Linear) else values
    )
    return rows if rows.ndim == 2 else rows.flatten(1, -2).mean(1)


class Trace:
    """The parts that ran exactly once, in the order in which they finished, and the tensors that came out."""

    def __init__(self, network: nn.Module, call: Callable[[], Any]) -> None:
        self.network, runs = network, Counter[str]()
        shapes: dict[str, tuple[torch.Size, torch.Size]] = {}
        linear: dict[str, tuple[Tensor, Tensor]] = {}

        def note(name: str, layer: nn.Module, read: tuple[Any, ...], gave: Any) -> None:
            gave = gave[0] if isinstance(gave, tuple) and gave else gave
            if read and isinstance(read[0], Tensor) and isinstance(gave, Tensor):
                runs[name], shapes[name] = runs[name] + 1, (read[0].shape, gave.shape)
                if isinstance(layer, nn.Linear) or (isinstance(layer, nn.Conv2d) and layer.kernel_size == (1, 1)):
                    linear[name] = _rows(layer, read[0]).clone(), _rows(layer, gave).clone()

        with ExitStack() as hooks, torch.no_grad():
            for name, layer in network.named_modules():
                hooks.enter_context(layer.register_forward_hook(partial(note, name)))
            output = call()
        keyed = dict(enumerate(output)) if isinstance(output, list | tuple) else {None: output}
        keyed = dict(output) if isinstance(output, Mapping) else keyed
        self.returned: dict[Any, Tensor] = {key: value for key, value in keyed.items() if isinstance(value, Tensor)}
        self.shapes = {name: both for name, both in shapes.items() if runs[name] == 1}
        self.linear = {name: rows for name, rows in linear.items() if runs[name] == 1}

    def head(self, named: str | None = None, key: Any = None, classes: int = 0) -> HeadLocation | None:
        """Where the logits and features are, or None if nothing that is returned looks like logits.

        `named` is the head's layer and `key` the place of the logits, where the user gives them.
        """
        if named is not None and named not in self.shapes:
            raise UserError(f"head: the network runs no layer '{named}' once. {suggest(named, self.linear)}")
        if key is not None and key not in self.returned:
            raise UserError(f"output: the network returns no '{key}'. {suggest(key, map(str, self.returned))}")
        keys = [key] if key is not None else ["logits"] if "logits" in self.returned else list(self.returned)
        rows = {key: self.returned[key] for key in keys}
        rows = {
            key: each.reshape(len(each), -1) for key, each in rows.items() if each.ndim and each.is_floating_point()
        }
        found = [place for key, values in rows.items() if (place := self._locate(key, values, named, classes))]
        # What a later layer reads is features, even if a linear layer made it.
        inputs = [read for read, _ in self.linear.values()]
        found = [place for place in found if not any(_close(read, rows[place.key]) for read in inputs)] or found
        # A network may return its logits again as probabilities.
        found = list(
            {place.layers: place for place in sorted(found, key=lambda place: place.form == "logits")}.values()
        )
        if len(found) < 2:
            return next(iter(found), None)
        fitting = [place for place in found if rows[place.key].shape[1] == classes]
        heads = ", ".join(f"'{(*place.layers, place.key)[0]}' ({rows[place.key].shape[1]} wide)" for place in found)
        if len(fitting) != 1:
            raise UserError(f"The network has several heads: {heads}. Name the classifier with `head`, or `output`.")
        warnings.warn(f"of the heads {heads}, the one that fits the {classes} ID classes is used.", stacklevel=1)
        return fitting[0]

    def _locate(self, key: Any, values: Tensor, named: str | None, classes: int) -> HeadLocation | None:
        form, width = logit_form(values), values.shape[1]
        names = [name for name in reversed(self.linear) if self._classifies(name)] if named is None else [named]
        fitting = [name for name in names if name in self.linear and self.linear[name][1].shape == values.shape]
        for name in fitting:
            gave = self.linear[name][1]
            if _close(gave.sigmoid(), values):
                return HeadLocation(key, (name,), scale=1.0, form="sigmoids")
            if scale := _scale(gave, values, form):
                return HeadLocation(key, (name,), scale=scale, form=form if not _close(gave, values) else "logits")
        location = HeadLocation(key, tuple(fitting[:1]), form="logits" if form == "sigmoids" else form)
        if len(fitting) > 1 and _close((self.linear[fitting[0]][1] + self.linear[fitting[1]][1]) / 2, values):
            return replace(location, layers=(fitting[1], fitting[0]))
        if fitting or (named and self.shapes[named][1].numel() == values.numel()):
            return replace(location, layers=tuple(fitting[:1] or names))
        if named or not (width == classes or location.form != "logits" or self._has_class_vectors(width)):
            return None
        return self._before_head(location, width)

    def _before_head(self, location: HeadLocation, width: int) -> HeadLocation:
        """Under a head that is not linear, the features are the last rows of another width than the logits."""
        for name, (read, gave) in reversed(self.shapes.items()):
            if name and len(gave) in (2, 4) and gave[1] != width:
                return replace(location, layers=(name,), side="output")
            if name and len(read) == 2 and read[1] != width and not list(self.network.get_submodule(name).children()):
                return replace(location, layers=(name,))
        return location

    def blocks(self) -> list[str]:
        """A few of the outermost parts that give maps, spread from shallow to deep."""
        maps = [name for name, (_, gave) in self.shapes.items() if name and len(gave) in (3, 4) and self._learns(name)]
        found = _outermost(maps)
        while len(found) == 1 and (inner := _outermost([name for name in maps if name.startswith(f"{found[0]}.")])):
            found = inner
        places = np.linspace(0, len(found) - 1, min(len(found), MOST_BLOCKS))
        return [found[round(place)] for place in places]

    def _classifies(self, name: str) -> bool:
        """Inner layers of transformers and of residual blocks can have the width of the output too."""
        layer = self.network.get_submodule(name)
        return layer.bias is not None if isinstance(layer, nn.Conv2d) else len(self.shapes[name][1]) <= 2

    def _has_class_vectors(self, width: int) -> bool:
        """A matrix with a row or column for each output that no ordinary layer ran, as a cosine head has."""
        for name, part in self.network.named_modules():
            sides = 1 if isinstance(part, nn.Linear) else 2
            matrices = (each for each in (*part.parameters(False), *part.buffers(False)) if each.ndim == 2)
            ordinary = name in self.linear or isinstance(part, nn.Embedding | nn.MultiheadAttention | nn.RNNBase)
            if not ordinary and any(width in matrix.shape[:sides] for matrix in matrices):
                return True
        return False

    def _learns(self, name: str) -> bool:
        return any(parameter.ndim > 1 for parameter in self.network.get_submodule(name).parameters())


def _scale(gave: Tensor, values: Tensor, form: LogitForm) -> float | None:
    """The factor, such as one over a temperature, under which a layer's output gives these values. Else None."""
    wanted = to_logits(values, form)
    if form == "logits":
        ours, theirs = gave.flatten(), wanted.flatten()
    else:  # the gap between the two likeliest classes is what rounding spoils least
        top = wanted.topk(min(2, wanted.shape[1])).indices
        ours, theirs = (each.gather(1, top).diff().flatten() for each in (gave, wanted))
    for scale in (1.0, float(f"{ours @ theirs / (ours @ ours):.5g}")):
        scaled = scale * gave
        if _close(scaled, wanted) if form == "logits" else _close(scaled.softmax(1), wanted.exp()):
            return scale
    return None


def _close(ours: Tensor, theirs: Tensor) -> bool:
    return ours.shape == theirs.shape and bool((ours - theirs).abs().max() <= 1e-4 * theirs.abs().max())


def _outermost(names: list[str]) -> list[str]:
    return [name for name in names if not any(name.startswith(f"{other}.") for other in names)]

"""Which parts of an item of torch data are a module's inputs, which is the label, and how the module is called."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor, nn

from oodbench.errors import DataError

LABEL_KEYS = ("labels", "label", "targets", "target", "y", "class", "class_id", "class_idx", "category", "fine_label")


@dataclass(frozen=True)
class Calling:
    """An item's parts go by their key in a dict, or by their position in a tuple."""

    inputs: dict[str, Any]  # the part behind `inputs`, and behind each further input, by the module's name for it
    style: str = "first by position"  # or "by name", or "as one dict"

    @classmethod
    def of(cls, module: nn.Module, parts: Mapping[Any, Any]) -> "Calling":
        takes = inspect.signature(module.forward).parameters.values()
        named = [each for each in takes if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        names, required = [each.name for each in named], sum(each.default is each.empty for each in named)
        arrays = [key for key, part in parts.items() if _is_array(part) and key not in LABEL_KEYS]
        if 0 in parts:
            if not _is_array(parts[0]):
                raise DataError(
                    f"its samples are {type(parts[0]).__name__}s. Give the data set a transform to tensors."
                )
            # What the module does not require is an input if it lies over the first, as a mask does.
            count = max(required, 1)
            while count < min(len(names), len(parts)) and _lies_over(parts[count], parts[0]):
                count += 1
            return cls({name: place for place, name in enumerate(["inputs", *names[1:count]]) if place in parts})
        matched = [name for name in names if name in arrays]
        if any(each.kind is each.VAR_KEYWORD for each in takes) and (matched or not names):
            matched += [
                key
                for key in arrays
                if key not in matched and any(_lies_over(parts[key], parts[m]) for m in matched or [key])
            ]
        if matched and not (required and names[0] not in matched):
            return cls({"inputs": matched[0]} | {name: name for name in matched[1:]}, "by name")
        others = sorted((key for key in arrays if key not in matched and parts[key].ndim), key=lambda k: -parts[k].ndim)
        if not others:
            raise DataError(f"a sample has the keys {', '.join(parts)}, and no tensor for the network among them.")
        if len(others) > 1 and parts[others[0]].ndim == parts[others[1]].ndim:
            return cls({"inputs": others[0]} | {key: key for key in others[1:]}, "as one dict")
        return cls({"inputs": others[0]} | {name: name for name in matched})

    def label(self, parts: Mapping[Any, Any]) -> Any:
        """The key of the label, or None."""
        keys = [len(self.inputs)] if 0 in parts else LABEL_KEYS
        return next((key for key in keys if key in parts), None)

    def call(self, module: nn.Module, inputs: Mapping[str, Tensor]) -> Any:
        if self.style == "first by position":
            return module(inputs["inputs"], **{name: values for name, values in inputs.items() if name != "inputs"})
        by_key = {self.inputs[name]: values for name, values in inputs.items()}
        return module(by_key) if self.style == "as one dict" else module(**by_key)


def parts_of(item: Any) -> dict[Any, Any]:
    """An item, or a collated batch. In `(dict, label)`, the label joins the dict."""
    parts = dict(enumerate(item)) if isinstance(item, list | tuple) else {0: item}
    if isinstance(parts.get(0), Mapping):
        return {**parts.pop(0), **{"labels" if place == 1 else f"item {place}": part for place, part in parts.items()}}
    return parts


def _is_array(part: Any) -> bool:
    return isinstance(part, Tensor | np.ndarray)


def _lies_over(part: Any, first: Any) -> bool:
    shared: Sequence[int] = part.shape if _is_array(part) else ()
    return bool(shared) and tuple(shared) in (tuple(first.shape[: len(shared)]), tuple(first.shape[-len(shared) :]))

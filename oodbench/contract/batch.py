"""The named tensors of some samples."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from typing import Any, TypeVar

import torch
from torch import Tensor

from oodbench.errors import Skip

T = TypeVar("T")
Value = Tensor | Callable[[], Tensor]

# Marks an output of a pooling stage that has a row per instance, not per bag.
INSTANCES = "instances."


class Batch:
    """Outputs by name, as `batch.logits` or `batch["logits"]`, each loaded when it is first read.

    Reading one that the model does not give raises Skip. Besides the model's outputs there are `labels` (positions in
    the ID classes), `targets` (the head's column for the true class), `digests` (a hash of each sample's content) and
    `inputs` (what the network reads). Labels and targets are -1 where unknown, and are withheld from test data.

    A batch of bags also has `instances`, a flat batch, and `sizes`, the number of instances in each bag.
    """

    def __init__(
        self, values: Mapping[str, Value] | None = None, /, instances: Batch | None = None, **more: Value
    ) -> None:
        self._values = {**(values or {}), **more}
        self._instances = instances
        self._memo: dict[Hashable, Any] = {}

    def __contains__(self, name: str) -> bool:
        return self._instances is not None if name == "instances" else name in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __getitem__(self, name: str) -> Tensor:
        if name not in self._values:
            raise Skip(lack(name))
        value = self._values[name]
        if not isinstance(value, Tensor):
            value = self._values[name] = value()
        return value

    def __getattr__(self, name: str) -> Tensor:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]

    def __len__(self) -> int:
        return len(self["digests" if "digests" in self else next(iter(self))])

    @property
    def instances(self) -> Batch:
        if self._instances is None:
            raise Skip(lack("instances"))
        return self._instances

    @property
    def owners(self) -> Tensor:
        """For each instance, the position of its bag."""
        return torch.repeat_interleave(self.sizes)

    def replace(
        self, values: Mapping[str, Value] | None = None, /, instances: Batch | None = None, **more: Value
    ) -> Batch:
        """A batch with some outputs added or changed. A value may be a function, called when it is first read."""
        changed, instances = {**(values or {}), **more}, self._instances if instances is None else instances
        inner = {
            name.removeprefix(INSTANCES): changed.pop(name) for name in list(changed) if name.startswith(INSTANCES)
        }
        if inner and instances is not None:
            instances = instances.replace(inner)
        return Batch({name: _reader(self, name) for name in self} | changed, instances)

    def without(self, names: Collection[str]) -> Batch:
        return Batch({name: _reader(self, name) for name in self if name not in names}, self._instances)

    def copy(self) -> Batch:
        """A batch that can be written into without harm to this one."""
        copies: dict[str, Value] = {name: _reader(self, name, copy=True) for name in self}
        return Batch(copies, None if self._instances is None else self._instances.copy())

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Compute something once for this batch, such as work that `score` and `score_instances` share."""
        if key not in self._memo:
            self._memo[key] = compute()
        return self._memo[key]  # type: ignore[no-any-return]


def _reader(batch: Batch, name: str, copy: bool = False) -> Callable[[], Tensor]:
    return lambda: batch[name].clone() if copy else batch[name]


def lack(name: str) -> str:
    """Why a method that needs `name` is skipped."""
    reasons = {
        "instances": "needs bags",
        "sizes": "needs bags",
        "inputs": "needs the network's inputs, and the data holds only its outputs or text",
        "train": "needs id.train",
        "val": "needs id.val",
        "head": "needs a linear head, which the model lacks",
        "labels": "needs labelled ID data",
        "targets": "needs ID labels that match the head's classes",
    }
    return reasons.get(name, f"needs {name}, which the model does not give")

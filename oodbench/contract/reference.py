"""The ID data that a postprocessor is fitted on, with statistics that are computed once for all methods."""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar
from weakref import WeakValueDictionary

import torch
from torch import Tensor

from oodbench.contract.batch import lack
from oodbench.contract.linalg import product
from oodbench.contract.neighbours import Bank, Neighbours
from oodbench.contract.network import Head
from oodbench.contract.outputs import BATCH_ROWS, Derivation, Outputs
from oodbench.errors import Skip

T = TypeVar("T")
STRIP = 256
Split = Literal["train", "val"]


class Statistics:
    """Keeps what postprocessors share, for as long as it lives."""

    def __init__(self) -> None:
        self.values: dict[Hashable, Any] = {}

    def get(self, key: tuple[Hashable, ...], compute: Callable[[], Any]) -> Any:
        if key not in self.values:
            self.values[key] = compute()
        return self.values[key]


@dataclass(frozen=True)
class Moments:
    """First and second moments of `features`, in float64. Covariances divide by the number of samples."""

    count: int
    mean: Tensor
    covariance: Tensor
    classes: Tensor  # the labels that occur, in order
    class_counts: Tensor
    class_means: Tensor

    @property
    def within(self) -> Tensor:
        """The pooled within-class covariance. Unlabelled samples count as one class, with the label -1."""
        spread = self.class_means - self.mean
        return self.covariance - product(spread.T * self.class_counts, spread) / self.count

    def about(self, origin: Tensor | float) -> Tensor:
        """The second moment about any point."""
        shift = self.mean - origin
        return self.covariance + shift.outer(shift)


@dataclass(frozen=True, eq=False)
class Reference:
    """What `fit` gets. Asking for something that the run lacks raises Skip. Test data is out of its reach."""

    _train: Outputs | None = None
    _val: Outputs | None = None
    _head: Callable[[], Head] | None = None
    seed: int = 0  # the run's seed for a method that declares `random`, else 0
    classes: tuple[str, ...] = ()  # the ID class names; `labels` are positions here
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)  # of one row of each of the model's outputs
    _on_val: Callable[[], None] = lambda: None  # tells tuning that a method has asked for `val`
    _statistics: Statistics = field(default_factory=Statistics)
    _banks: WeakValueDictionary[Hashable, Bank] = field(default_factory=WeakValueDictionary)

    @classmethod
    def of(cls, train: Outputs | None = None, val: Outputs | None = None, head: Head | None = None) -> Reference:
        """For fitting a postprocessor outside a run."""
        return cls(train, val, None if head is None else lambda: head)

    def __contains__(self, name: str) -> bool:
        return {"train": self._train, "val": self._val, "head": self._head}[name] is not None

    @property
    def train(self) -> Outputs:
        if self._train is None:
            raise Skip(lack("train"))
        return self._train

    @property
    def val(self) -> Outputs:
        if self._val is None:
            raise Skip(lack("val"))
        self._on_val()
        return self._val

    @property
    def head(self) -> Head:
        if self._head is None:
            raise Skip(lack("head"))
        return copy.deepcopy(self._head())

    def split(self, name: Split) -> Outputs:
        """`train`, or else `val`, for which `train` stands in if the spec has no `id.val`."""
        return self.val if name == "val" and ("val" in self or "train" not in self) else self.train

    def map(self, change: Callable[[Outputs], Outputs]) -> Reference:
        """The same change made to both splits, as in `data.map(Outputs.instances)`."""
        train, val = (None if split is None else change(split) for split in (self._train, self._val))
        return replace(self, _train=train, _val=val)

    def derive(self, **derivations: Derivation) -> Reference:
        return self.map(lambda outputs: outputs.derive(**derivations))

    def shared(self, compute: Callable[..., T], outputs: Outputs, *arguments: Hashable) -> T:
        """`compute(outputs, *arguments)`, done once for all methods and grid points; each gets its own copy.

        With a module-level function, plain arguments and a result of tensors and JSON values, it is cached too.
        """
        key = compute, outputs.key or outputs, *arguments
        return copy.deepcopy(self._statistics.get(key, lambda: compute(outputs, *arguments)))  # type: ignore[no-any-return]

    def mean(self, split: Split = "train") -> Tensor:
        """The mean of `features`, in float64."""
        return self.shared(_mean, self.split(split))

    def moments(self, split: Split = "train") -> Moments:
        return Moments(**self.shared(_moments, self.split(split)))

    def neighbours(self, k: int, bank: Outputs | None = None) -> Neighbours:
        """Exact search by inner product among the `features` of `bank`, by default the training set.

        All grid points that search the same bank share one query, at the largest k.
        """
        bank = self.train if bank is None else bank
        if k > len(bank):
            raise Skip(f"k = {k} is above the bank's {len(bank):,} samples")
        return Neighbours(self._banks.setdefault(bank.key or bank, Bank(bank)), k)


def _mean(outputs: Outputs) -> Tensor:
    # A running sum: small results kept between large temporaries would fragment the heap.
    total = torch.zeros_like(outputs.batch([0]).features[0], dtype=torch.float64)
    for batch in outputs.batches(256):
        # Over so few rows, float32 rounds less than the features themselves did, and is three times as quick.
        total += batch.features.sum(0, dtype=torch.float32)
    return total / len(outputs)


def _moments(outputs: Outputs) -> dict[str, Any]:
    labelled = "labels" in outputs
    labels = outputs.load("labels") if labelled else torch.full([len(outputs)], -1, device=outputs.device)
    classes, positions, counts = labels.unique(return_inverse=True, return_counts=True)
    # Summing about a point near the mean keeps a large mean from swamping a small variance.
    origin = next(iter(outputs)).features.mean(0, dtype=torch.float64)
    sums, squares = origin.new_zeros(len(classes), len(origin)), origin.new_zeros(len(origin), len(origin))
    # One buffer for all batches, since fresh pages of this size cost as much as a fifth of the arithmetic.
    buffer, done = origin.new_empty(min(BATCH_ROWS, len(outputs)), len(origin)), 0
    for batch in outputs:
        shifted = buffer[: len(batch)].copy_(batch.features).sub_(origin)
        sums.index_add_(0, positions[done : done + len(shifted)], shifted)
        # By symmetry the upper triangle is enough.
        for start in range(0, len(origin), STRIP):
            squares[start : start + STRIP, start:].addmm_(shifted[:, start : start + STRIP].T, shifted[:, start:])
        done += len(shifted)
    shift = sums.sum(0) / done
    return {
        "count": done,
        "mean": origin + shift,
        "covariance": (squares.triu() + squares.triu(1).T) / done - shift.outer(shift),
        "classes": classes,
        "class_counts": counts,
        "class_means": origin + sums / counts[:, None],
    }

"""A model's outputs on a data set, read in batches and computed only for the samples that are asked for."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from oodbench.contract.batch import Batch, Value, lack
from oodbench.data.samples import spans
from oodbench.data.sources import Rows
from oodbench.errors import Skip

BATCH_ROWS = 2048
BATCH_INSTANCES = 32_768

Derivation = Callable[[Batch], Tensor]


class Column:
    """Gives one or more outputs of every sample of a data set."""

    def ensure(self, rows: Rows) -> None:
        """Compute those of these rows that are not there yet."""

    def read(self, name: str, rows: Rows) -> Tensor:
        """A copy of these rows."""
        raise NotImplementedError


@dataclass(frozen=True)
class InMemory(Column):
    values: Tensor

    def read(self, name: str, rows: Rows) -> Tensor:
        return self.values.index_select(0, torch.from_numpy(rows).to(self.values.device))


@dataclass(frozen=True)
class Membership:
    """Bag i holds the rows `members[offsets[i]:offsets[i + 1]]` of `instances`."""

    instances: Outputs
    members: Rows
    offsets: Rows


@dataclass(frozen=True, eq=False)
class Outputs:
    """Iterate over it for batches, on the run's device. It may be larger than memory."""

    columns: Mapping[str, Column]
    rows: Rows
    device: torch.device
    membership: Membership | None = None
    derivations: tuple[Mapping[str, Derivation], ...] = ()
    # Names the content: model, samples and all that was done since. None if that cannot be said.
    key: Hashable | None = None
    _memo: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, **columns: Tensor) -> Self:
        """Tensors in memory, with a row per sample."""
        first = next(iter(columns.values()))
        return cls({name: InMemory(values) for name, values in columns.items()}, np.arange(len(first)), first.device)

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, name: str) -> bool:
        return name in self.batch(np.arange(0))

    def __iter__(self) -> Iterator[Batch]:
        return self.batches()

    def batches(self, size: int = BATCH_ROWS) -> Iterator[Batch]:
        return map(self.batch, self.chunks(size, BATCH_INSTANCES))

    def chunks(self, size: int, instances: int) -> Iterator[Rows]:
        """Consecutive positions, at most `size` at a time, and at most so many instances unless in a single bag."""
        totals = np.cumsum(np.diff(self.membership.offsets)[self.rows]) if self.membership else None
        start = 0
        while start < len(self):
            stop = min(start + size, len(self))
            if totals is not None:
                fitting = np.searchsorted(totals, instances + (totals[start - 1] if start else 0), side="right")
                stop = min(stop, max(start + 1, int(fitting)))
            yield np.arange(start, stop)
            start = stop

    def batch(self, positions: ArrayLike) -> Batch:
        """The samples at any positions, such as a shuffled training batch."""
        rows = self.rows[np.asarray(positions, np.int64)]
        values: dict[str, Value] = {name: partial(self._read, name, rows) for name in self.columns}
        instances = None
        if self.membership:
            flat, offsets = spans(self.membership.offsets, rows)
            used, inner = self._distinct_instances()
            instances = inner.batch(np.searchsorted(used, self.membership.members[flat]))
            values["sizes"] = torch.from_numpy(np.diff(offsets)).to(self.device)
        batch = Batch(instances=instances).replace(values)
        for derivations in self.derivations:
            batch = batch.replace({name: partial(derive, batch) for name, derive in derivations.items()})
        return batch

    def load(self, name: str) -> Tensor:
        """One output of all the samples at once. Take a `sample` first if they may be many."""
        return torch.cat([batch[name] for batch in self])

    def extended(self, columns: Mapping[str, Column], per_instance: bool = False) -> Self:
        """With more columns. Those that are `per_instance` go to the instances, if these are bags."""
        if per_instance and self.membership:
            instances = self.membership.instances.extended(columns)
            return replace(self, membership=replace(self.membership, instances=instances))
        return replace(self, columns={**self.columns, **columns})

    def to(self, device: torch.device, without: Collection[str] = ()) -> Self:
        bags = self.membership and replace(self.membership, instances=self.membership.instances.to(device, without))
        columns = {name: column for name, column in self.columns.items() if name not in without}
        return replace(self, columns=columns, device=device, membership=bags)

    def take(self, positions: ArrayLike) -> Self:
        chosen = np.asarray(positions, np.int64)
        return replace(self, rows=self.rows[chosen], key=self._then("take", chosen.tobytes()))

    def sample(self, count: int, seed: int = 0) -> Self:
        """At most `count` samples, drawn from all over the set and kept in order."""
        if count >= len(self):
            return self
        return self.take(np.sort(np.random.default_rng(seed).choice(len(self), count, replace=False)))

    def derive(self, **derivations: Derivation) -> Self:
        """The same samples with outputs added or changed, as in `derive(features=unit_features)`.

        Methods that derive with the same module-level function share the statistics of the result.
        """
        key = self._then("derive", *derivations.items())
        return replace(self, derivations=(*self.derivations, derivations), key=key)

    def instances(self, per_bag: int | None = None, seed: int = 0) -> Self:
        """The distinct instances of these bags, at most `per_bag` from each. Each has its bag's label."""
        if not self.membership:
            raise Skip(lack("instances"))
        flat, offsets = spans(self.membership.offsets, self.rows)
        if per_bag is not None:
            owners = np.repeat(np.arange(len(self)), np.diff(offsets))
            order = np.lexsort((np.random.default_rng(seed).random(len(flat)), owners))
            flat = flat[order[np.arange(len(flat)) - offsets[owners] < per_bag]]
        inner = self.membership.instances
        rows = inner.rows[np.unique(self.membership.members[flat])]
        return type(self)(inner.columns, rows, self.device, key=self._then("instances", per_bag, seed))

    def _distinct_instances(self) -> tuple[Rows, Outputs]:
        if "instances" not in self._memo:
            assert self.membership
            used = np.unique(self.membership.members[spans(self.membership.offsets, self.rows)[0]])
            self._memo["instances"] = used, self.membership.instances.take(used)
        return self._memo["instances"]  # type: ignore[no-any-return]

    def _read(self, name: str, rows: Rows) -> Tensor:
        if ("ensured", name) not in self._memo:
            self.columns[name].ensure(self.rows)
            self._memo["ensured", name] = True
        return self.columns[name].read(name, rows).to(self.device)

    def _then(self, *step: Hashable) -> Hashable | None:
        return None if self.key is None else (self.key, *step)

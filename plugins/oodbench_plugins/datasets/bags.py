"""Seeded bags over any other data set, after Le Bescond et al. (2023)."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import numpy as np
from numpy.random import RandomState  # unlike Generator, its streams are frozen across NumPy's releases
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from oodbench import DataError, Dataset, Samples

Counts = NDArray[np.int64]


class Bags(Dataset):
    """Bags of another data set's samples, optionally with some foreign ones planted in each."""

    of: Dataset
    count: Annotated[int, Field(gt=0)] = 400
    size: Annotated[float, Field(ge=1)] = 10  # the mean of the normal distribution that lengths are drawn from
    spread: Annotated[float, Field(ge=0)] = 2  # its standard deviation
    positive: list[str | int] | None = None  # the classes that make a bag positive; without them, bags have no label
    positive_bags: Annotated[float, Field(ge=0, le=1)] = 0.5
    positive_share: tuple[float, float] = (0.01, 0.4)  # of a positive bag's instances: uniform, and at least one
    foreign: Dataset | None = None  # its samples take the place of some instances of every bag
    foreign_count: Annotated[int, Field(gt=0)] | None = None
    foreign_share: Annotated[float, Field(gt=0, le=1)] | None = None

    watches_files = True

    def validate(self) -> None:
        if not 0 <= self.positive_share[0] <= self.positive_share[1] <= 1:
            raise ValueError("positive_share must be a rising range between 0 and 1, such as [0.01, 0.4].")
        if (self.foreign_count is not None) + (self.foreign_share is not None) != (self.foreign is not None):
            raise ValueError("To plant foreign instances, give foreign and either foreign_count or foreign_share.")

    def load(self, root: Path) -> Samples:
        rng = RandomState(self.seed % 2**32)
        instances = _single_samples(self.of, root, "of")
        sizes = _at_least_one(rng.normal(self.size, self.spread, self.count))
        labels = None
        if self.positive is None:
            members = _deal(np.arange(len(instances)), sizes.sum(), rng, "instances")
        else:
            positive_bags = rng.permutation(self.count) < round(self.positive_bags * self.count)
            counts = positive_bags * _at_least_one(rng.uniform(*self.positive_share, self.count) * sizes)
            members = _labelled_members(instances, self.positive, _places(counts, sizes, rng), rng)
            labels = np.where(positive_bags, "positive", "negative")
        if self.foreign is None:
            return Samples.from_bags(instances, sizes, members, labels)

        foreign = _single_samples(self.foreign, root, "foreign")
        counts = np.full(self.count, self.foreign_count or _at_least_one(sizes * (self.foreign_share or 0)))
        planted = _places(counts, sizes, rng)
        members[planted] = len(instances) + _deal(np.arange(len(foreign)), planted.sum(), rng, "foreign instances")
        both = Samples.join([instances, foreign])
        # No labels: a foreign instance may have displaced the only positive one.
        return Samples.from_bags(both.with_extras(foreign=np.arange(len(both)) >= len(instances)), sizes, members)


def _single_samples(dataset: Dataset, root: Path, parameter: str) -> Samples:
    samples = dataset.open(root)
    if samples.bags:
        raise DataError(f"'{parameter}' holds bags already. Give a data set of single samples.")
    return samples


def _at_least_one(values: ArrayLike) -> Counts:
    return np.asarray(np.maximum(np.rint(values), 1), np.int64)


def _places(counts: Counts, sizes: Counts, rng: RandomState) -> NDArray[np.bool_]:
    """A mask over all instances, true at `counts[i]` random places of bag i."""
    return np.concatenate([rng.permutation(size) < count for count, size in zip(counts, sizes, strict=True)])


def _labelled_members(
    instances: Samples, classes: list[str | int], places: NDArray[np.bool_], rng: RandomState
) -> Counts:
    positive = instances.of_classes(classes)
    negative = ~positive & (instances.labels >= 0)
    members = np.empty(len(places), np.int64)
    members[places] = _deal(np.flatnonzero(positive), places.sum(), rng, "positive instances")
    members[~places] = _deal(np.flatnonzero(negative), (~places).sum(), rng, "negative instances")
    return members


def _deal(pool: Counts, count: int, rng: RandomState, what: str) -> Counts:
    """Draw as from a deck that is reshuffled when it runs out, so that bags share as few instances as they can."""
    if not count:
        return pool[:0]
    if not len(pool):
        raise DataError(f"There are no {what} to fill the bags with. Check classes, part and cap of their data set.")
    return np.concatenate([rng.permutation(pool) for _ in range(0, count, len(pool))])[:count]

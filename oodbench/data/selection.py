"""Class subsets, seeded splits and seeded caps, for any data set."""

from collections.abc import Sequence

import numpy as np

from oodbench.cache.digests import mix
from oodbench.data.samples import Samples
from oodbench.data.sources import Rows
from oodbench.errors import DataError


def shuffled(count: int, seed: int) -> Rows:
    """A permutation that, unlike those of NumPy's generators, no library release can change."""
    return np.argsort(mix(mix(np.arange(count, dtype=np.uint64), 0), seed % 2**63), kind="stable")


def select(
    samples: Samples, classes: Sequence[str | int] | None, part: tuple[float, float] | None, cap: int | None, seed: int
) -> Samples:
    keep = np.ones(len(samples), bool)
    if part is not None:
        if not 0 <= part[0] < part[1] <= 1:
            raise DataError(f"part: {list(part)} must be a rising range between 0 and 1, such as [0, 0.8].")
        # Parts are cut before classes are chosen, so they stay disjoint whatever else differs. A unit is never split.
        units = np.unique(samples.extras.get("units", np.arange(len(samples))), return_inverse=True)[1]
        count = int(units.max(initial=-1)) + 1
        keep &= np.isin(units, shuffled(count, seed)[round(part[0] * count) : round(part[1] * count)])
    if classes is not None:
        keep &= samples.of_classes(classes)
    if cap is not None and cap < 1:
        raise DataError(f"cap: {cap} must be 1 or more.")
    positions = np.flatnonzero(keep)
    if cap is not None:
        positions = np.sort(positions[shuffled(len(positions), seed + 1)[:cap]])
    return samples if len(positions) == len(samples) else samples.take(positions)

"""Samples that a set lists but a run must not read as they stand: outliers among ID data, and broken files."""

import warnings
from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from oodbench.data.samples import Samples
from oodbench.data.sources import Joined, Source
from oodbench.errors import DataError


def without_outliers(samples: Samples) -> Samples:
    """Among labelled samples, a negative label marks an outlier, as in OpenOOD and pytorch-ood."""
    counts = (samples.extras["label_rows"] > 0.5).sum(1) if "label_rows" in samples.extras else np.array([])
    if set(counts) == {0, 1}:
        said = f"{sum(counts == 0):,} rows of labels are all 0, so the set is taken as multi-label, and they are ID."
        warnings.warn(f"{said} If they are outliers, give class numbers, and -1 for them.", stacklevel=1)
    if samples.bags and _outliers(samples.instances).any():
        raise DataError("its bags hold outliers, labelled -1. Leave them out with `classes` in the data set `of`.")
    if not samples.classes_present:
        return samples
    outliers = _outliers(samples)
    if outliers.any() and set(samples.classes) - {"-1"} == {"1"}:
        raise DataError(
            "its labels are -1 and 1, which may be two classes, or outliers and ID data. "
            "Write 0 for -1 if it is a class, or leave it out with `classes: [1]`."
        )
    if len(blank := samples.ids[(samples.labels < 0) & ~outliers]):
        said = f"{len(blank):,} sample(s) have no class, such as '{blank[0]}'."
        warnings.warn(f"{said} They count as ID, but not towards accuracy.", stacklevel=1)
    if outliers.any():
        said = f"Left out {outliers.sum():,} outlier(s) with a negative label, such as '{samples.ids[outliers][0]}'."
        warnings.warn(said, stacklevel=1)
        return samples.take(~outliers)
    return samples


def _outliers(samples: Samples) -> NDArray[np.bool_]:
    """None, unless some other sample has a class."""
    marked = samples.extras.get("negative_label", samples.labels_in({"-1": 0}) == 0)
    return np.asarray(marked & (samples.labels[~marked] >= 0).any())


def sources_of(value: Samples | Source) -> Iterator[Source]:
    """The sources of some samples, and those that they wrap."""
    if isinstance(value, Source):
        yield value
    parts = [source for source, _ in value.parts] if isinstance(value, Joined) else vars(value).values()
    yield from (source for part in parts if isinstance(part, Source | Samples) for source in sources_of(part))


def without_broken(samples: Samples) -> tuple[Samples, list[str]]:
    """The samples that can be read, and what is wrong with the others."""
    faults = samples.source.faults(samples.rows)
    whole = ~np.isin(samples.rows, list(faults))
    return samples if whole.all() else samples.take(whole), list(dict.fromkeys(faults.values()))


def listing(faults: Mapping[str, list[str]], step: str) -> DataError:
    lines = [f"  {key}: {fault}" for key, found in faults.items() for fault in found]
    return DataError("\n".join([f"{len(lines):,} broken file(s):", *lines, step]).strip())

"""The contract of a data set."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from oodbench.cache.files import stamp
from oodbench.contract.parameters import nested
from oodbench.contract.plugins import Dataset
from oodbench.data.samples import Samples
from oodbench.errors import MissingError, Skip
from oodbench.testing.report import Report, Violation

TRIED = 64  # samples, from all over the set


def check_dataset(dataset: Dataset, name: str, root: Path) -> Report:
    subject = Checks(dataset, root, {path: stamp(path) for path in nested(dataset) if isinstance(path, Path)})
    checks = {
        "readable samples": subject.readable,
        "distinct ids": subject.distinct,
        "digests follow the content": subject.digests,
        "repeatable, in any order": subject.repeatable,
        "files left alone": subject.harmless,
    }
    return Report.of(name, f"up to {TRIED} of its samples", checks)


@dataclass
class Checks:
    dataset: Dataset
    root: Path
    stamps: dict[Path, str]

    @cached_property
    def samples(self) -> Samples:
        try:
            return self.dataset.open(self.root)
        except MissingError as error:
            raise Skip(str(error)) from error

    @cached_property
    def contents(self) -> list[Any]:
        return _contents(_few(self.samples))

    def readable(self) -> None:
        if not isinstance(self.samples, Samples) or not len(self.samples):
            raise Violation("`load` must return Samples, with one sample or more.")
        few = _few(self.samples)
        for position, content in enumerate(self.contents):
            if not all(np.isfinite(part).all() for part in content if part.dtype.kind == "f"):
                raise Violation(f"the sample '{few.ids[position]}' holds NaN or an infinity.")
            raw = None if few.source.shapes else few.read(position)
            if isinstance(raw, Image.Image) and raw.mode not in ("L", "RGB"):
                raise Violation(f"the image '{few.ids[position]}' has the mode {raw.mode}. Convert it to L or RGB.")

    def distinct(self) -> None:
        [(name, count)] = Counter(self.samples.ids.tolist()).most_common(1)
        if count > 1:
            raise Violation(f"{count} samples have the id '{name}', so results could not tell them apart.")

    def digests(self) -> None:
        few, seen = _few(self.samples), dict[int, Any]()
        for name, digest, content in zip(few.ids, few.digests.tolist(), self.contents, strict=True):
            if not _same(seen.setdefault(digest, content), content):
                raise Violation(f"'{name}' has the digest of a different sample, and would get its cached outputs.")

    def repeatable(self) -> None:
        again = self.dataset.fresh().open(self.root)
        if not (np.array_equal(again.ids, self.samples.ids) and np.array_equal(again.labels, self.samples.labels)):
            raise Violation(
                "a second `load` gives other ids or labels. Sort what is listed, and draw from `self.seed`."
            )
        ours, theirs = _few(self.samples), _few(again)
        theirs = theirs.take(np.arange(len(theirs))[::-1])
        same = len(ours) == len(theirs) and all(map(_same, self.contents, _contents(theirs)[::-1]))
        if not (same and np.array_equal(ours.digests, theirs.digests[::-1])):
            raise Violation("a second `load`, read backwards, gives other content or digests. Draw from `self.seed`.")

    def harmless(self) -> None:
        if not self.stamps:
            raise Skip("it has no path among its parameters")
        for path, before in self.stamps.items():
            if stamp(path) != before:
                raise Violation(f"reading changed {path}. A data folder may be read-only, or shared.")


def _few(samples: Samples) -> Samples:
    """Single samples, or the instances of some bags."""
    few = samples.take(np.unique(np.linspace(0, len(samples) - 1, TRIED).astype(int)))
    return _few(few.bags.instances) if few.bags else few


def _contents(samples: Samples) -> list[Any]:
    source = samples.source
    if source.shapes:
        return list(zip(*(source.column(name, samples.rows) for name in source.shapes), strict=True))
    return [[np.asarray(samples.read(position))] for position in range(len(samples))]


def _same(ours: Any, theirs: Any) -> bool:
    return all(map(np.array_equal, ours, theirs))

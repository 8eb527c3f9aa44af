"""A data set's samples: ids and class names over a source of content. A bag set is flat instances plus offsets."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from oodbench.cache.digests import mix
from oodbench.cache.files import StrPath
from oodbench.data.depth import Range
from oodbench.data.image_files import Encoded, Files
from oodbench.data.labels import class_name, one_per_sample
from oodbench.data.sources import Arrays, Joined, Pixels, Rows, Source, Texts, in_words
from oodbench.errors import DataError, suggest

Labels = Sequence[Any] | NDArray[Any] | None


def class_order(names: Iterable[str]) -> tuple[str, ...]:
    """Numbers by value, then other names as text."""
    return tuple(sorted(set(names), key=lambda name: (0, int(name), name) if name.isdecimal() else (1, 0, name)))


def spans(offsets: Rows, rows: Rows) -> tuple[Rows, Rows]:
    """The flat positions of some bags' instances, and the offsets of those bags among them."""
    sizes = offsets[rows + 1] - offsets[rows]
    taken = np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)
    return np.repeat(offsets[rows] - taken[:-1], sizes) + np.arange(taken[-1]), taken


@dataclass(frozen=True, eq=False)
class Bags(Source):
    """Bag i holds the instances `members[offsets[i]:offsets[i + 1]]`."""

    instances: Samples
    members: Rows
    offsets: Rows

    def digests(self, rows: Rows) -> NDArray[np.uint64]:
        flat, offsets = spans(self.offsets, rows)
        used, positions = np.unique(self.members[flat], return_inverse=True)
        places = np.arange(len(flat)) - np.repeat(offsets[:-1], np.diff(offsets))
        return np.asarray(np.add.reduceat(mix(self.instances.take(used).digests[positions], places), offsets[:-1]))

    def faults(self, rows: Rows) -> dict[int, str]:
        flat, offsets = spans(self.offsets, rows)
        inner = self.instances.rows[self.members[flat]]
        faults = self.instances.source.faults(np.unique(inner))
        places = np.flatnonzero(np.isin(inner, list(faults)))
        bags = rows[np.searchsorted(offsets, places, side="right") - 1]
        return {bag: faults[row] for bag, row in zip(bags.tolist(), inner[places].tolist(), strict=True)}


@dataclass(frozen=True, eq=False)
class Samples:
    """Make these with one of the `from_` methods.

    `labels` may be class names, numbers or one-hot rows; None, "" and negative numbers mean unlabelled. Multi-hot
    rows give no sample a class, and are kept as the extra `label_rows`.

    Further keywords are per-sample arrays. The core knows `units` (samples that are not independent, such as one
    patient's) and, on the instances of bags, `coords` and `foreign` (true for an OOD instance).
    """

    source: Source
    rows: Rows
    ids: NDArray[Any]
    labels: Rows  # positions in `classes`, or -1
    classes: tuple[str, ...]  # of the whole data set, also after a selection
    extras: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    numbered: bool = False  # the labels were given as numbers, which are a head's columns, and not as names

    @classmethod
    def from_source(
        cls, source: Source, ids: Sequence[Any] | NDArray[Any], labels: Labels = None, **extras: Any
    ) -> Samples:
        for name, values in {"labels": labels, **extras}.items():
            if values is not None and len(values) != len(ids):
                raise DataError(f"There are {len(ids):,} samples but {len(values):,} {name}.")
        labels, kept = one_per_sample(labels)
        codes, classes = _encode(labels, len(ids))
        ids = ids if isinstance(ids, np.ndarray) else np.array(ids, dtype=object)
        arrays = {name: np.asarray(values) for name, values in (kept | extras).items() if values is not None}
        numbered = labels is not None and not any(isinstance(label, str | bytes) for label in labels[:1])
        return cls(source, np.arange(len(ids)), ids, codes, classes, arrays, numbered)

    @classmethod
    def from_files(
        cls,
        paths: Sequence[StrPath],
        labels: Labels = None,
        ids: Sequence[str] | None = None,
        pixel_range: Range | None = None,
        **extras: Any,
    ) -> Samples:
        """Image files. The ids default to the paths below their common folder.

        `pixel_range` is black and white in files of more than 8 bits; by default, what all the files bear out.
        """
        source = Files(paths, pixel_range)
        if ids is None:
            ends = [min(source.paths, default=""), max(source.paths, default="")]
            start = os.path.commonprefix(ends).rfind(os.sep) + 1  # noqa: RUF071 (cut back to a whole folder)
            ids = [path[start:].replace(os.sep, "/") for path in source.paths]
        return cls.from_source(source, ids, labels, **extras)

    @classmethod
    def from_encoded(
        cls,
        images: Any,
        labels: Labels = None,
        origin: Sequence[StrPath] = (),
        name: str = "images",
        pixel_range: Range | None = None,
        **extras: Any,
    ) -> Samples:
        """The bytes of image files, or anything indexed like a list of them: all that `origin` holds under `name`."""
        return cls.from_source(Encoded(images, origin, name, pixel_range), np.arange(len(images)), labels, **extras)

    @classmethod
    def from_images(cls, images: Any, labels: Labels = None, origin: Sequence[StrPath] = (), **extras: Any) -> Samples:
        """A uint8 array, N×H×W or N×H×W×3, or anything sliced like one. `origin` names the files that it is all of."""
        return cls.from_source(Pixels(images, origin), np.arange(len(images)), labels, **extras)

    @classmethod
    def from_texts(
        cls, texts: Iterable[str], labels: Labels = None, ids: Sequence[Any] | None = None, **extras: Any
    ) -> Samples:
        """Strings, for a model that reads text. The ids default to their positions."""
        source = Texts(texts)
        if ids is not None and len(ids) != len(source.texts):
            raise DataError(f"There are {len(source.texts):,} texts but {len(ids):,} ids.")
        return cls.from_source(source, np.arange(len(source.texts)) if ids is None else ids, labels, **extras)

    @classmethod
    def from_outputs(
        cls, outputs: Mapping[str, Any], labels: Labels = None, origin: Sequence[StrPath] = (), **extras: Any
    ) -> Samples:
        """Outputs computed elsewhere, such as `features` and `logits`. Memory-mapped arrays stay on disk."""
        counts = {name: len(array) for name, array in outputs.items()}
        if len(set(counts.values())) != 1:
            raise DataError(f"{origin[0] if origin else 'Outputs'}: the arrays differ in length: {counts}.")
        return cls.from_source(Arrays(outputs, origin), np.arange(max(counts.values())), labels, **extras)

    @classmethod
    def from_bags(
        cls,
        instances: Samples,
        sizes: ArrayLike,
        members: ArrayLike | None = None,
        labels: Labels = None,
        ids: Sequence[str] | None = None,
        **extras: Any,
    ) -> Samples:
        """Bags as index lists: `members` has the positions in `instances`, bag after bag; by default all, in order."""
        sizes = np.asarray(sizes, np.int64)
        names = np.arange(len(sizes)) if ids is None else ids
        if (sizes < 1).any():
            raise DataError(f"The bag '{names[int(sizes.argmin())]}' is empty. Remove it, or give it an instance.")
        members = np.arange(len(instances)) if members is None else np.asarray(members, np.int64)
        return cls.from_source(
            Bags(instances, members, np.concatenate([[0], np.cumsum(sizes)])), names, labels, **extras
        )

    @classmethod
    def join(cls, parts: Sequence[Samples]) -> Samples:
        """Several sets of single samples as one. Only the extras that all of them have are kept."""
        classes = class_order(name for part in parts for name in part.classes)
        shared = [name for name in parts[0].extras if all(name in part.extras for part in parts)]
        return cls(
            Joined([(part.source, part.rows) for part in parts]),
            np.arange(sum(map(len, parts))),
            np.concatenate([part.ids for part in parts]),
            np.concatenate([part.labels_in({name: i for i, name in enumerate(classes)}) for part in parts]),
            classes,
            {name: np.concatenate([part.extras[name] for part in parts]) for name in shared},
            all(part.numbered for part in parts),
        )

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, positions: ArrayLike) -> Samples:
        """The samples at some positions, or where a mask is true."""
        chosen = np.asarray(positions)
        extras = {name: values[chosen] for name, values in self.extras.items()}
        taken = replace(self, rows=self.rows[chosen], ids=self.ids[chosen], labels=self.labels[chosen], extras=extras)
        if "digests" in vars(self):
            vars(taken)["digests"] = self.digests[chosen]
        return taken

    def with_extras(self, **extras: ArrayLike) -> Samples:
        return replace(self, extras={**self.extras, **{name: np.asarray(values) for name, values in extras.items()}})

    def read(self, position: int) -> Any:
        return self.source.read(int(self.rows[position]))

    def of_classes(self, names: Iterable[str | int]) -> NDArray[np.bool_]:
        """Which samples belong to the named classes. A name that the data set lacks is an error."""
        wanted = [str(name) for name in names]
        for name in wanted:
            if name not in self.classes:
                raise DataError(f"There is no class '{name}'. {suggest(name, self.classes[:2000])}")
        return np.isin(self.labels, [self.classes.index(name) for name in wanted])

    def labels_in(self, numbering: Mapping[str, int]) -> Rows:
        """The labels under another numbering of the class names; -1 where it has none."""
        return np.array([*(numbering.get(name, -1) for name in self.classes), -1], np.int64)[self.labels]

    @property
    def classes_present(self) -> tuple[str, ...]:
        return tuple(self.classes[label] for label in np.unique(self.labels) if label >= 0)

    @cached_property
    def bags(self) -> Bags | None:
        """For a bag set, just these bags over just their distinct instances."""
        if not isinstance(self.source, Bags):
            return None
        flat, offsets = spans(self.source.offsets, self.rows)
        used, members = np.unique(self.source.members[flat], return_inverse=True)
        return Bags(self.source.instances.take(used), members, offsets)

    @cached_property
    def digests(self) -> NDArray[np.uint64]:
        return self.bags.digests(np.arange(len(self))) if self.bags else self.source.digests(self.rows)

    def read_digests(self) -> None:
        """Read the files now, so that their faults show before any work. Bags then reuse their instances' digests."""
        _ = self.instances.digests, self.digests

    @cached_property
    def fingerprint(self) -> str:
        """Covers the content and class of each sample, in order, and no path."""
        present = self.classes_present
        digest = hashlib.sha256(self.digests.astype("<u8").tobytes())
        digest.update(self.labels_in({name: i for i, name in enumerate(present)}).astype("<i8").tobytes())
        digest.update(os.fsencode("\0".join(present)))
        if "units" in self.extras:
            digest.update(np.unique(self.extras["units"], return_inverse=True)[1].astype("<i8").tobytes())
        return digest.hexdigest()[:32]

    @property
    def instances(self) -> Samples:
        """The distinct instances of these bags; or these samples, if they are not bags."""
        return self.bags.instances if self.bags else self

    @property
    def content(self) -> str:
        """What a sample is, in words."""
        source = self.instances.source
        return in_words(source.shapes, source.kind, bool(self.bags))


def _encode(values: list[Any] | None, count: int) -> tuple[Rows, tuple[str, ...]]:
    if values is None:
        return np.full(count, -1), ()
    names = {value: class_name(value) for value in set(values)}
    classes = class_order(name for name in names.values() if name)
    positions = {name: position for position, name in enumerate(classes)}
    codes = {value: positions.get(name, -1) for value, name in names.items()}
    return np.fromiter(map(codes.__getitem__, values), np.int64, count), classes

"""Whole slides as bags of patch features."""

from __future__ import annotations

import os
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from oodbench import DataError, Dataset, MissingError, Samples
from oodbench_plugins.datasets.slide_files import SUFFIXES, BrokenSlide, SlideFile, open_slide
from oodbench_plugins.datasets.slide_table import Role, bare, chosen, read_table
from oodbench_plugins.datasets.where import Where, caseless, conditions

PATCHES = "_patches"  # TRIDENT's file of a slide's coordinates ends so


class Slides(Dataset):
    """One .h5, .pt or .npy file of patch features per slide, and a CSV of slide, patient, label and split."""

    path: Path  # the folder of the files, each named after its slide
    table: Path | None = None  # without one, every file of the folder is an unlabelled slide
    splits: Path | None = None  # CLAM's splits_k.csv or splits_k_bool.csv, in the place of the table's split column
    split: str | int | None = None  # short for where: {split: ...}
    where: Where | None = None  # keep the slides with these values in these columns
    columns: dict[Role, str] | None = None  # the table's own headers, where they are not the usual ones

    watches_files = True
    file_suffixes = SUFFIXES

    def validate(self) -> None:
        if self.table is None and (self.split is not None or self.splits or self.where or self.columns):
            raise ValueError("split, splits, where and columns refer to the table of slides. Give `table`.")
        if self.splits and "split" not in conditions(self.where, self.split):
            raise ValueError("Say which of the `splits` is meant, as in `split: train`.")

    def load(self, root: Path) -> Samples:
        files = _by_slide([file for file in self.path.glob("[!.]*") if file.suffix.lower() in SUFFIXES])
        if not files:
            remedy = f"`path` is the folder that holds the {', '.join(SUFFIXES)} files, such as CLAM's h5_files."
            raise MissingError("Slide features", self.path, remedy)
        if self.table is None:
            return _bags(list(map(open_slide, files.values())), list(files))
        listed = read_table(self.table, self.columns or {}, self.splits)
        rows = chosen(self.table, listed, conditions(self.where, self.split))
        ids = [row["slide"] for row in rows]
        if absent := [slide for slide in ids if bare(slide) not in files]:
            raise MissingError(
                f"{len(absent):,} of {len(ids):,} slides of {self.table.name}, such as '{absent[0]}'",
                self.path / f"{bare(absent[0])}{SUFFIXES[0]}",
                f"A slide's file is its id followed by one of: {', '.join(SUFFIXES)}.",
            )
        if spare := sorted(files.keys() - {bare(row["slide"]) for row in listed}):
            warnings.warn(
                f"{self.table.name} does not list {len(spare):,} slide(s) of the folder, such as '{spare[0]}'.",
                stacklevel=1,
            )
        labels, patients = [row["label"] for row in rows], [caseless(row["patient"]) for row in rows]
        return _bags([open_slide(files[bare(slide)]) for slide in ids], ids, labels=labels, units=patients)

    def open_files(self, paths: Sequence[Path]) -> Samples:
        """Loose slide files, which no table lists."""
        return _bags([SlideFile(path) for path in paths], list(map(os.fspath, paths)))


def _by_slide(files: Sequence[Path]) -> Mapping[str, list[Path]]:
    """Each slide's files, the preferred one first."""
    found = defaultdict(list)
    slides = {bare(file.name) for file in files}
    for file in sorted(
        files, key=lambda file: (file.stem.endswith(PATCHES), SUFFIXES.index(file.suffix.lower()), file)
    ):
        owner = bare(file.stem.removesuffix(PATCHES))
        found[owner if owner in slides else bare(file.name)].append(file)
    return dict(sorted(found.items()))


def _bags(opened: Sequence[SlideFile | DataError], ids: Sequence[str], **per_slide: Any) -> Samples:
    whole = [slide for slide in opened if isinstance(slide, SlideFile)]
    if not whole:
        raise DataError("\n".join(map(str, opened)))
    _refuse_mixed({f"{slide.shape[1]} wide": slide for slide in whole})
    _refuse_mixed({f"from {slide.encoder}": slide for slide in whole if slide.encoder})
    slides = [slide if isinstance(slide, SlideFile) else BrokenSlide(slide, whole[0].shape[1]) for slide in opened]
    axes = next((slide.coords.shape[1:] for slide in whole if slide.coords is not None), None)
    if axes is not None and (lacking := [slide.path for slide in whole if slide.coords is None]):
        warnings.warn(f"{len(lacking):,} slide(s) have no coords, and show -1 for them: {lacking[0]}.", stacklevel=1)
    patches = []
    for slide in slides:
        coords = np.full((len(slide), *axes), -1) if slide.coords is None and axes is not None else slide.coords
        origin = [slide.path] if isinstance(slide, SlideFile) else []
        patches.append(Samples.from_outputs({"features": slide}, origin=origin, coords=coords))
    sizes, encoders = [len(slide) for slide in slides], [slide.encoder for slide in slides]
    return Samples.from_bags(Samples.join(patches), sizes, ids=ids, encoder=encoders, **per_slide)


def _refuse_mixed(kinds: dict[str, SlideFile]) -> None:
    if len(kinds) > 1:
        (kind, slide), (other_kind, other), *_ = kinds.items()
        raise DataError(
            f"The features in {slide.path} are {kind}, but those in {other.path} are {other_kind}. "
            "Extract all slides with one encoder."
        )

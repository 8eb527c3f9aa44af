"""Whole slides as bags of patch features."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from oodbench import DataError, Dataset, MissingError, Samples
from oodbench_plugins.datasets.slide_files import SUFFIXES, SlideFile
from oodbench_plugins.datasets.slide_table import Role, read_table, select


class Slides(Dataset):
    """One .h5, .pt or .npy file of patch features per slide, and a CSV of slide, patient, label and split."""

    path: Path  # the folder of the files, each named after its slide
    table: Path | None = None  # without one, every file of the folder is an unlabelled slide
    split: str | int | None = None  # short for where: {split: ...}
    where: dict[str, str | int | list[str | int]] | None = None  # keep the slides with these values in these columns
    columns: dict[Role, str] | None = None  # the table's own headers, where they are not the usual ones

    watches_files = True
    file_suffixes = SUFFIXES

    def validate(self) -> None:
        if self.table is None and (self.split is not None or self.where or self.columns):
            raise ValueError("split, where and columns refer to the table of slides. Give `table`.")

    def load(self, root: Path) -> Samples:
        files = self._files()
        if self.table is None:
            return _bags(list(files.values()), list(files))
        where = (self.where or {}) | ({} if self.split is None else {"split": self.split})
        wanted = {name: list(map(str, value if isinstance(value, list) else [value])) for name, value in where.items()}
        rows = select(self.table, read_table(self.table, self.columns or {}), wanted)
        ids = [row["slide"] for row in rows]
        if absent := [slide for slide in ids if slide not in files]:
            raise MissingError(
                f"{len(absent):,} of {len(ids):,} slides of {self.table.name}, such as '{absent[0]}'",
                self.path / f"{absent[0]}{SUFFIXES[0]}",
                f"A slide's file is its id followed by one of: {', '.join(SUFFIXES)}.",
            )
        labels, patients = [row["label"] for row in rows], [row["patient"].casefold() for row in rows]
        return _bags([files[slide] for slide in ids], ids, labels=labels, units=patients)

    def open_files(self, paths: Sequence[Path]) -> Samples:
        """Loose slide files, which no table lists."""
        return _bags(paths, list(map(os.fspath, paths)))

    def _files(self) -> dict[str, Path]:
        listed = sorted(self.path.glob("[!.]*"))
        files = {file.stem: file for suffix in reversed(SUFFIXES) for file in listed if file.suffix.lower() == suffix}
        if not files:
            remedy = f"`path` is the folder that holds the {', '.join(SUFFIXES)} files, such as CLAM's h5_files."
            raise MissingError("Slide features", self.path, remedy)
        return dict(sorted(files.items()))


def _bags(paths: Sequence[Path], ids: Sequence[str], **per_slide: Any) -> Samples:
    slides = [SlideFile(path) for path in paths]
    _refuse_mixed({f"{slide.shape[1]} wide": slide for slide in slides})
    _refuse_mixed({f"from {slide.encoder}": slide for slide in slides if slide.encoder})
    patches = [Samples.from_outputs({"features": slide}, origin=[slide.path], coords=slide.coords) for slide in slides]
    sizes, encoders = [len(slide) for slide in slides], [slide.encoder for slide in slides]
    return Samples.from_bags(Samples.join(patches), sizes, ids=ids, encoder=encoders, **per_slide)


def _refuse_mixed(kinds: dict[str, SlideFile]) -> None:
    if len(kinds) > 1:
        (kind, slide), (other_kind, other), *_ = kinds.items()
        raise DataError(
            f"The features in {slide.path} are {kind}, but those in {other.path} are {other_kind}. "
            "Extract all slides with one encoder."
        )

"""Tables whose rows are samples."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Self

import numpy as np

from oodbench import DataError, Dataset, Samples
from oodbench_plugins.datasets.published import with_class_names
from oodbench_plugins.datasets.sheet import PARQUET, Sheet, read_sheet
from oodbench_plugins.datasets.table_images import EmbeddedImages
from oodbench_plugins.datasets.table_labels import read_labels
from oodbench_plugins.datasets.table_numbers import Mark, Numbers, Rows, feature_columns, read_numbers, refuse_leaks
from oodbench_plugins.datasets.where import Where, caseless, conditions, look_alikes, select, unpadded

LABELS, PATIENTS, IDS = ("label", "labels"), ("patient", "patient_id", "case_id"), ("id", "sample_id")


class Table(Dataset):
    """A CSV file, a parquet file or a folder of parquet shards, with features, a text or an image in each row."""

    path: Path
    label: str | list[str] | None = None  # by default `label`, if it is there; a list has a column for each class
    text: str | None = None  # the column of texts
    image: str | None = None  # the column of image paths, or of images in a parquet file
    features: list[str | int] | None = None  # columns or patterns such as `x*`; by default all other columns of numbers
    ignore: list[str | int] | None = None  # columns or patterns that are no features
    split: str | int | None = None  # short for where: {split: ...}
    where: Where | None = None  # keep the rows with these values in these columns
    patient: str | None = None  # rows that share this are not independent; by default `patient`, if it is there
    id: str | None = None  # the column that names each row in the results; by default `id`, else its position
    decimal: Mark | None = None  # the decimal mark, where the numbers do not show it
    root: Path | None = None  # where image paths start; by default the table's folder
    pixel_range: tuple[float, float] | None = None  # black and white of images with more than 8 bits

    watches_files = True
    unwatched = ("root",)
    file_suffixes = (".csv", ".tsv", *PARQUET)

    def validate(self) -> None:
        if sum(given is not None for given in (self.text, self.image, self.features)) > 1:
            raise ValueError("Give only one of text, image and features.")

    def load(self, root: Path) -> Samples:
        wanted = conditions(self.where, self.split)
        labels = [self.label] if isinstance(self.label, str) else self.label or []
        split = wanted["split"][0] if len(wanted.get("split", ())) == 1 else None
        sheet = self._read(self.path, [*labels, *wanted, *LABELS], split)
        where = {sheet.header(name): values for name, values in wanted.items()}
        rows = select(sheet, where) if where else np.arange(sheet.count)

        labels = list(map(sheet.header, labels)) or list(filter(None, [sheet.find(*LABELS)]))
        patient = sheet.header(self.patient) if self.patient else sheet.find(*PATIENTS)
        # Classes are taken from all rows, so that each keeps its place in every set of the table.
        listed = Samples.from_texts([""] * sheet.count, read_labels(sheet, labels))
        if len(labels) == 1 and labels[0] in sheet.class_names and listed.classes:
            listed = with_class_names(listed, sheet.class_names[labels[0]])
        listed = listed.take(rows).with_extras(**_units(sheet, patient, rows))

        used = [*labels, *where, patient, self._id(sheet), sheet.find("split")]
        samples = self._content(sheet, rows, list(filter(None, used)), labels)
        if isinstance(samples.source, Numbers):
            self._numbers = samples.source
            if self.features is None:
                refuse_leaks(sheet, samples.source.columns, listed.labels)
        return replace(samples, labels=listed.labels, classes=listed.classes, extras=listed.extras)

    def fresh(self, **changes: Any) -> Self:
        """Once the table is read, a copy names its features, so that a detector finds them in other tables."""
        found = {"features": list(self._numbers.columns), "ignore": None} if hasattr(self, "_numbers") else {}
        return super().fresh(**found | changes)

    @property
    def feature_names(self) -> list[str]:
        """By which a detector reads a data frame."""
        return list(map(str, self.features or ()))

    def open_files(self, paths: Sequence[Path]) -> Samples:
        """Every row of some other tables with the same columns."""
        parts = []
        for path in paths:
            sheet = self._read(path, [], None)
            samples = self._content(sheet, np.arange(sheet.count), [], [], loose=True)
            parts.append(replace(samples, ids=np.array([f"{path}[{name}]" for name in samples.ids], object)))
        return Samples.join(parts)

    def _read(self, path: Path, known: Sequence[str], split: str | None) -> Sheet:
        named = filter(None, [self.text, self.image, self.patient, self.id, *map(str, self.features or ())])
        return read_sheet(path, [*known, *named], split, trim=self.text is None)

    def _id(self, sheet: Sheet) -> str | None:
        return sheet.header(self.id) if self.id and sheet.path == self.path else sheet.find(self.id or IDS[0], *IDS)

    def _ids(self, sheet: Sheet, rows: Rows) -> Any:
        if not (header := self._id(sheet)):
            return rows
        ids = np.array(sheet.texts(header), object)[rows]
        if len(set(ids)) == len(ids):
            return ids
        if self.id and sheet.path == self.path:
            raise DataError(f"{sheet.path}: rows share an '{header}'. If it names their patient, give it as `patient`.")
        warnings.warn(f"Rows share an '{header}'. If they are not independent, give it as `patient`.", stacklevel=1)
        return rows

    def _content(self, sheet: Sheet, rows: Rows, used: list[str], labels: list[str], loose: bool = False) -> Samples:
        ids = self._ids(sheet, rows)
        if self.text:
            return Samples.from_texts(_texts(sheet, sheet.header(self.text), rows), ids=ids)
        if self.image or (sheet.embedded and self.features is None):
            folder = self.root if self.root and not loose else sheet.path if sheet.path.is_dir() else sheet.path.parent
            return self._images(sheet, rows, ids, folder)
        ignored = _matching(sheet, self.ignore or (), required=False)
        if self.features is None:
            headers = feature_columns(sheet, {*used, *ignored}, labels)
        else:
            headers = [header for header in _matching(sheet, self.features) if header not in ignored]
            if leak := next((header for header in headers if header in labels), None):
                raise DataError(f"{sheet.path}: '{leak}' is both the label and a feature. Take it out of `features`.")
        if not headers:
            raise DataError(f"{sheet.path}: `features` and `ignore` leave no column.")
        return Samples.from_source(Numbers(read_numbers(sheet, headers, rows, self.decimal, strict=not loose)), ids)

    def _images(self, sheet: Sheet, rows: Rows, ids: Any, folder: Path) -> Samples:
        if not self.image and len(sheet.embedded) > 1:
            raise DataError(f"{sheet.path} holds images in {' and '.join(sheet.embedded)}. Choose one with `image`.")
        header = sheet.header(self.image or sheet.embedded[0])
        if header in sheet.embedded and (files := EmbeddedImages(sheet.shards, header)).are_there():
            return replace(
                Samples.from_encoded(files, None, sheet.shards, header, self.pixel_range).take(rows), ids=ids
            )
        names = [name.replace("\\", "/") for name in np.array(sheet.texts(header), object)[rows]]
        if "" in names:
            raise DataError(f"{sheet.place(int(rows[names.index('')]))}: '{header}' is blank. Fill it in.")
        paths = [os.path.join(folder, name) for name in names]
        by_path = ids is rows and len(set(names)) == len(names)
        return Samples.from_files(paths, ids=names if by_path else ids, pixel_range=self.pixel_range)


def _matching(sheet: Sheet, patterns: Sequence[str | int], required: bool = True) -> list[str]:
    headers = []
    for pattern in map(str, patterns):
        exact = pattern if pattern in sheet.columns else sheet.find(pattern)
        found = [exact] if exact else [header for header in sheet.columns if fnmatchcase(header, pattern)]
        if not (found or required):
            warnings.warn(f"There is no column '{pattern}' to ignore.", stacklevel=1)
        headers += found or ([sheet.header(pattern)] if required else [])
    return list(dict.fromkeys(headers))


def _texts(sheet: Sheet, header: str, rows: Rows) -> list[str]:
    texts = ["" if text is None else text for text in sheet.columns[header].take(rows).to_pylist()]
    if blank := [row for row, text in zip(rows, texts, strict=True) if text == ""]:
        warnings.warn(f"{len(blank):,} text(s) are empty, and are scored so: {sheet.place(blank[0])}.", stacklevel=1)
    return texts


def _units(sheet: Sheet, header: str | None, rows: Rows) -> dict[str, Any]:
    if header is None:
        return {}
    cells = list(map(caseless, sheet.texts(header)))
    if blank := [row for row in rows.tolist() if not cells[row]]:
        raise DataError(f"{sheet.place(blank[0])}: the patient is blank. Fill it in, or remove the row.")
    if alike := look_alikes(cells, unpadded):
        raise DataError(
            f"{sheet.path}: the patients '{alike[0]}' and '{alike[1]}' look like one. Spell them alike, or apart."
        )
    return {"units": np.array(cells)[rows]}

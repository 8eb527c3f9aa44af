"""The CSV files that list a cohort's slides, and share them out among splits."""

from __future__ import annotations

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from oodbench import DataError, MissingError, suggest
from oodbench_plugins.datasets.csv_file import plain, read_csv
from oodbench_plugins.datasets.where import SPLITS, caseless, select, spelling, unpadded

Role = Literal["slide", "patient", "label", "split"]
HEADERS: dict[Role, tuple[str, ...]] = {
    "slide": ("slide", "slide_id"),
    "patient": ("patient", "patient_id", "case_id"),
    "label": ("label",),
    "split": ("split",),
}
_SUFFIXES = re.compile(r"(\.(svs|tiff?|ome|ndpi|mrxs|scn|vms|vmu|bif|czi|vsi|dcm|isyntax|qptiff|h5|pt|npy))+$", re.I)
_TRUTHS = {"true": True, "1": True, "false": False, "0": False}


@dataclass(frozen=True)
class Row:
    line: int
    cells: Mapping[str, str]  # by header, and by role

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")


@dataclass(frozen=True)
class _Columns:
    path: Path
    rows: Sequence[Row]

    @property
    def headers(self) -> list[str]:
        return [header for header in self.rows[0].cells if header not in (*HEADERS["slide"], *HEADERS["patient"])]

    def texts(self, header: str) -> list[str]:
        return [row[plain(header)] for row in self.rows]

    def place(self, row: int) -> str:
        return f"{self.path}, line {self.rows[row].line}"


def bare(slide: str) -> str:
    """A slide's id without the suffix of its image or its features."""
    return _SUFFIXES.sub("", slide)


def read_table(path: Path, renamed: Mapping[Role, str], splits: Path | None = None) -> list[Row]:
    """Every row, checked. `renamed` gives the headers that are not the usual ones."""
    if not path.is_file():
        raise MissingError("A table of slides", path, "Correct `table`, which starts at the spec's folder.")
    names = HEADERS | {role: (plain(name),) for role, name in renamed.items()}
    written, records = read_csv(path, names["slide"])
    header = list(map(plain, written))
    roles = {role: found[0] for role in names if (found := [name for name in names[role] if name in header])}
    if "slide" not in roles:
        raise DataError(
            f"{path} has no header with a column '{names['slide'][0]}'. Start it with `slide,patient,label,split`, "
            "or name your column: columns: {slide: NAME}."
        )
    for role in ("patient", *renamed):
        if role not in roles:
            raise DataError(
                f"{path} has no column '{names[role][0]}'. Add it, or name yours: columns: {{{role}: NAME}}."
            )
    if "label" not in roles and (like := [name for name in header if re.search("label|class|target|diagnos", name)]):
        warnings.warn(
            f"The slides have no labels. If '{like[0]}' has them, give columns: {{label: {like[0]}}}.", stacklevel=1
        )

    rows = []
    for line, cells in records:
        named = dict(zip(header, cells, strict=True))
        rows.append(row := Row(line, named | {role: named[name] for role, name in roles.items()}))
        if blank := [role for role in ("slide", "patient") if not row[role]]:
            raise DataError(f"{path}, line {line}: the {blank[0]} is blank. Fill it in, or remove the line.")
    if not rows:
        raise DataError(f"{path} lists no slides. Give it a line for each.")
    rows = rows if splits is None else _shared_out(rows, path, splits)
    _check(path, rows, splits or path)
    return rows


def chosen(path: Path, rows: Sequence[Row], where: Mapping[str, Sequence[str]]) -> list[Row]:
    """The rows that have one of the wanted values in each column."""
    for name in where:
        if plain(name) not in rows[0].cells:
            raise DataError(f"{path} has no column '{name}'. {suggest(plain(name), filter(None, rows[0].cells))}")
    positions = select(_Columns(path, rows), where) if where else range(len(rows))
    return [rows[position] for position in positions]


def _shared_out(rows: Sequence[Row], table: Path, path: Path) -> list[Row]:
    """The rows with the splits that a file gives them."""
    slides = {bare(row["slide"]) for row in rows}
    # pandas writes a numeric id as 7.0 in a column that ends early.
    numbered = {unpadded(slide): slide for slide in slides}
    splits: dict[str, str] = {}
    for line, name, split in _read_splits(path):
        slide = bare(name) if bare(name) in slides or len(numbered) < len(slides) else numbered.get(unpadded(name))
        if slide is None or slide not in slides:
            raise DataError(f"{path}, line {line}: the slide '{name}' is not in {table.name}. Add it, or remove it.")
        if splits.setdefault(slide, split) != split:
            raise DataError(f"{path}, line {line}: the slide '{name}' is in both '{splits[slide]}' and '{split}'.")
    if spare := sorted(slides - splits.keys()):
        warnings.warn(
            f"{len(spare):,} slide(s) of {table.name} are in no split of {path.name}, such as '{spare[0]}'.",
            stacklevel=1,
        )
    return [Row(row.line, {**row.cells, "split": splits.get(bare(row["slide"]), "unused")}) for row in rows]


def _read_splits(path: Path) -> list[tuple[int, str, str]]:
    """CLAM's two forms: a column of slides for each split, or a row for each slide with True under its split."""
    if not path.is_file():
        raise MissingError("A file of splits", path, "Correct `splits`, which starts at the spec's folder.")
    header, records = read_csv(path, SPLITS)
    rows = list(records)
    if not rows or not SPLITS.keys() & map(plain, header):
        raise DataError(f"{path} is no file of splits. Give one with the columns train, val and test, as CLAM writes.")
    indexed = plain(header[0]) in ("", "unnamed:_0", "index", *HEADERS["slide"])
    splits = list(enumerate(header))[indexed:]
    if indexed and all(cell.casefold() in _TRUTHS for _, cells in rows for cell in cells[1:]):
        return [
            (line, cells[0], split) for line, cells in rows for at, split in splits if _TRUTHS[cells[at].casefold()]
        ]
    return [(line, cells[at], split) for line, cells in rows for at, split in splits if cells[at]]


def _check(path: Path, rows: Sequence[Row], splits: Path) -> None:
    slides, patients, labels = dict[str, Row](), dict[str, Row](), dict[str, Row]()
    for row in rows:
        patient = unpadded(caseless(row["patient"]))
        if (other := slides.setdefault(bare(row["slide"]), row)) is not row:
            fault = f"the slide '{row['slide']}' is listed twice. Remove one."
        elif (other := labels.setdefault(spelling(row["label"]), row))["label"] != row["label"]:
            fault = f"the labels '{other['label']}' and '{row['label']}' look like one. Spell them alike, or apart."
        elif row["split"].casefold() in ("", "unused"):
            continue
        elif caseless((other := patients.setdefault(patient, row))["patient"]) != caseless(row["patient"]):
            fault = (
                f"the patients '{other['patient']}' and '{row['patient']}' look like one. Spell them alike, or apart."
            )
        elif caseless(other["split"]) != caseless(row["split"]):
            fault = (
                f"the patient '{row['patient']}' is in both '{other['split']}' and '{row['split']}' of {splits.name}. "
                "Put all of a patient's slides in one split."
            )
        else:
            continue
        raise DataError(f"{path}, lines {other.line} and {row.line}: {fault}")

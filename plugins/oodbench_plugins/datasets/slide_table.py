"""The CSV file that lists a cohort's slides."""

from __future__ import annotations

import csv
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Literal

from oodbench import DataError, MissingError, suggest
from oodbench_plugins.datasets.imglist import read_lines

Role = Literal["slide", "patient", "label", "split"]
HEADERS: dict[Role, tuple[str, ...]] = {
    "slide": ("slide", "slide_id"),
    "patient": ("patient", "patient_id", "case_id"),
    "label": ("label",),
    "split": ("split",),
}
DELIMITERS = ",;\t"


@dataclass(frozen=True)
class Row:
    line: int
    cells: Mapping[str, str]  # by header, and by role

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")


def read_table(path: Path, renamed: Mapping[Role, str]) -> list[Row]:
    """Every row, checked. `renamed` gives the headers that are not the usual ones."""
    if not path.is_file():
        raise MissingError("A table of slides", path, "Correct `table`, which starts at the spec's folder.")
    names = HEADERS | {role: (_header(name),) for role, name in renamed.items()}
    header, records = _from_header_on(path, names["slide"])
    if repeated := [name for name in header if name and header.count(name) > 1]:
        raise DataError(f"{path} has two columns named '{repeated[0]}'. Rename one.")
    roles = {role: found[0] for role in names if (found := [name for name in names[role] if name in header])}
    for role in ("patient", *renamed):
        if role not in roles:
            raise DataError(
                f"{path} has no column '{names[role][0]}'. Add it, or name yours: columns: {{{role}: NAME}}."
            )

    rows = []
    for line, cells in records:
        if any(header[len(cells) :]) or any(cells[len(header) :]):
            raise DataError(f"{path}, line {line}: {len(cells)} cells stand under {len(header)} headers. Correct it.")
        named = dict(zip(header, cells, strict=False))
        rows.append(row := Row(line, named | {role: named[name] for role, name in roles.items()}))
        if blank := [role for role in ("slide", "patient") if not row[role]]:
            raise DataError(f"{path}, line {line}: the {blank[0]} is blank. Fill it in, or remove the line.")
    if not rows:
        raise DataError(f"{path} lists no slides. Give it a line for each.")
    _check(path, rows)
    return rows


def select(path: Path, rows: Sequence[Row], where: Mapping[str, Sequence[str]]) -> list[Row]:
    """The rows that have one of the wanted values in each column, whatever the letter case."""
    chosen = list(rows)
    for name, values in where.items():
        if (column := _header(name)) not in rows[0].cells:
            raise DataError(f"{path} has no column '{name}'. {suggest(column, filter(None, rows[0].cells))}")
        present = {row[column].casefold() for row in rows}
        if absent := [value for value in values if value.casefold() not in present]:
            raise DataError(
                f"{path} has no slide whose {column} is '{absent[0]}'. {suggest(absent[0], sorted(present)[:50])}"
            )
        wanted = {value.casefold() for value in values}
        chosen = [row for row in chosen if row[column].casefold() in wanted]
    if not chosen:
        raise DataError(f"No slide in {path} meets the conditions on {' and '.join(where)} at once. Loosen one.")
    return chosen


def _header(name: str) -> str:
    return "_".join(name.casefold().split())


def _spelling(label: str) -> str:
    """Without what a typist slips in. Signs stay, since `HER2+` is not `HER2-`."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".,;: \0")


def _from_header_on(path: Path, slide_headers: Sequence[str]) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The header is the first row that names the slide column. The rows below it come with their line numbers."""
    lines = read_lines(path)
    for (start, line), delimiter in product(enumerate(lines), DELIMITERS):
        header = [_header(cell).strip('"') for cell in line.split(delimiter)]
        if len(header) > 1 and set(header) & set(slide_headers):
            # Strict, since a quote that is never closed would swallow the slides below it.
            below = (f"{line}\n" for line in lines[start:])
            reader = csv.reader(below, delimiter=delimiter, skipinitialspace=True, strict=True)
            try:
                (_, names), *records = ((start + reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
            except csv.Error as error:
                raise DataError(f"{path}, line {start + reader.line_num}: {error}. Check its quotes.") from error
            return list(map(_header, names)), [(number, cells) for number, cells in records if any(cells)]
    raise DataError(
        f"{path} has no header with a column '{slide_headers[0]}'. Start it with `slide,patient,label,split`, "
        "or name your column: columns: {slide: NAME}."
    )


def _check(path: Path, rows: Sequence[Row]) -> None:
    slides, patients, labels = dict[str, Row](), dict[str, Row](), dict[str, Row]()
    for row in rows:
        if (other := slides.setdefault(row["slide"], row)) is not row:
            fault = f"the slide '{row['slide']}' is listed twice. Remove one."
        elif (other := labels.setdefault(_spelling(row["label"]), row))["label"] != row["label"]:
            fault = f"the labels '{other['label']}' and '{row['label']}' look like one. Spell them alike, or apart."
        elif row["split"] and (
            (other := patients.setdefault(row["patient"].casefold(), row))["split"].casefold()
            != row["split"].casefold()
        ):
            fault = (
                f"the patient '{row['patient']}' is in both '{other['split']}' and '{row['split']}'. "
                "Put all of a patient's slides in one split."
            )
        else:
            continue
        raise DataError(f"{path}, lines {other.line} and {row.line}: {fault}")

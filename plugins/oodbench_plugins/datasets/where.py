"""Choosing a table's rows by their cells, so that a slip of the keyboard loses none."""

import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import SequenceMatcher
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from oodbench import DataError, suggest

Value = str | bool | int | float
Where = dict[str, Value | list[Value]]

SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
    **dict.fromkeys(("calibration", "calib", "cal"), "calibration"),
}
FEW = 3  # rows; a split that has no more, and no usual name, may be a slip
GROUP = 10  # rows for each value, on average, in a column that groups rows and does not name them
_TRUTHS = {"true": "1", "false": "0"}


def conditions(where: Where | None, split: str | int | None) -> dict[str, list[str]]:
    given = (where or {}) | ({} if split is None else {"split": split})
    return {name: list(map(str, value if isinstance(value, list) else [value])) for name, value in given.items()}


def caseless(cell: str) -> str:
    # macOS stores an accent as a letter of its own.
    return unicodedata.normalize("NFC", cell.casefold())


def spelling(cell: str) -> str:
    """Without what a typist slips in. Signs stay, since `HER2+` is not `HER2-`."""
    return " ".join(unicodedata.normalize("NFKC", cell).casefold().split()).rstrip(".,;: \0")


def unpadded(cell: str) -> str:
    """Without the zeros that a spreadsheet drops or adds: `005` and `5.0` are 5."""
    return number[1] if (number := re.fullmatch(r"0*(\d+)(\.0*)?", cell)) else cell


def look_alikes(cells: Iterable[str], form: Callable[[str], str] = spelling) -> tuple[str, str] | None:
    seen: dict[str, str] = {}
    for cell in dict.fromkeys(cells):
        if (other := seen.setdefault(form(cell), cell)) != cell:
            return other, cell
    return None


class Columns(Protocol):
    """A table, as far as choosing its rows goes."""

    @property
    def path(self) -> Path: ...

    @property
    def headers(self) -> Iterable[str]: ...

    def texts(self, header: str) -> list[str]: ...

    def place(self, row: int) -> str: ...


def select(table: Columns, where: Mapping[str, Sequence[str]]) -> NDArray[np.int64]:
    """The rows that have a wanted value under each of some headers, whatever the letter case."""
    cells = {name: np.array(list(map(_key, table.texts(name))), object) for name in where}
    wanted = {name: set(map(_key, values)) for name, values in where.items()}
    meets = {name: np.array([cell in wanted[name] for cell in cells[name]]) for name in where}
    for name, values in where.items():
        present = set(cells[name])
        if absent := [value for value in values if _key(value) not in present]:
            step = suggest(absent[0], sorted(present - {""})[:50])
            raise DataError(f"{table.path} has no row whose {name} is '{absent[0]}'. {step}")
    for name in where:
        others = np.all([~meets[name], *(meets[other] for other in where if other != name)], axis=0)
        _check_passed_over(table, name, cells[name], wanted[name], np.flatnonzero(others))
    if not len(chosen := np.flatnonzero(np.all(list(meets.values()), axis=0))):
        raise DataError(f"No row of {table.path} meets the conditions on {' and '.join(where)} at once. Loosen one.")
    return chosen


def _key(cell: str) -> str:
    cell = caseless(cell)
    return _TRUTHS.get(cell, re.sub(r"^(-?\d+)\.0+$", r"\1", cell))


def _check_passed_over(
    table: Columns, name: str, cells: NDArray[np.object_], wanted: set[str], rows: NDArray[np.int64]
) -> None:
    """`rows` fail this condition alone."""
    counts, is_split = Counter(cells), name.casefold() == "split"
    spellings = {spelling(value): value for value in wanted}
    for cell, row in {cells[row]: int(row) for row in rows[::-1]}.items():
        place, meant = table.place(row), spellings.get(spelling(cell))
        if is_split and not cell and not _stand_apart(table, name, cells == ""):
            raise DataError(f"{place}: the split is blank. Fill it in; write `unused` to leave the row out.")
        if is_split and not meant:
            meant = next((value for value in wanted if counts[cell] < counts[value] and _slip(cell, value)), None)
        if meant:
            raise DataError(f"{place}: the {name} '{cell}' looks like '{meant}'. Spell them alike, or apart.")
        if not cell or (is_split and counts[cell] <= FEW and cell not in (*SPLITS, "unused", "ood")):
            what = f"'{cell}'" if cell else "blank"
            warnings.warn(f"Left out {counts[cell]:,} row(s) whose {name} is {what}: {place}.", stacklevel=1)


def _stand_apart(table: Columns, split: str, blank: NDArray[np.bool_]) -> bool:
    """Whether rows with no split are a group of their own in some column, as the slides of another site may be."""
    for header in table.headers:
        if header.casefold() != split.casefold():
            cells = np.array(table.texts(header), object)
            theirs, others = set(cells[blank]), set(cells[~blank])
            if theirs.isdisjoint(others) and "" not in theirs and len(others) * GROUP <= (~blank).sum():
                return True
    return False


def _slip(cell: str, split: str) -> bool:
    if cell in SPLITS:
        # A corpus may have both `dev` and `validation`, but nobody means `test` and `testing` apart.
        return SPLITS[cell] == SPLITS.get(split) and cell[:3] == split[:3]
    if split not in SPLITS or re.search(r"\d", cell) or abs(len(cell) - len(split)) > 1:
        return False
    return sorted(cell) == sorted(split) or SequenceMatcher(None, cell, split).ratio() >= 0.75

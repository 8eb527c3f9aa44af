"""A table's labels: a column of classes, a column of lists, or a column for each class."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from oodbench import DataError
from oodbench_plugins.datasets.sheet import Sheet
from oodbench_plugins.datasets.table_numbers import MISSING, Rows, is_list, read_numbers
from oodbench_plugins.datasets.where import look_alikes


def read_labels(sheet: Sheet, headers: Sequence[str]) -> Any:
    """Of all rows, in a form that `Samples` takes. Classes that Hugging Face names are still numbers here."""
    if len(headers) != 1:
        every: Rows = np.arange(sheet.count)
        return np.hstack(list(read_numbers(sheet, headers, every, None).values())) if headers else None
    column = sheet.columns[header := headers[0]]
    if is_list(column.type):
        return _rows(column.to_pylist(), sheet.class_names.get(header))
    if header in sheet.class_names:
        return column.to_pylist()
    cells = sheet.texts(header)
    filled = {cell for cell in cells if cell.lower() not in MISSING}
    if failed := next((cell for cell in filled if re.fullmatch(r"#[A-Z/0]+[!?]|[-+]?inf", cell)), None):
        raise DataError(f"{sheet.place(cells.index(failed))}: the label {failed} is a failed formula. Correct it.")
    if all(re.fullmatch(r"[-+]?\d+([.,]\d+)?([eE][-+]?\d\d?)?", cell) for cell in filled):
        numbers = {cell: float(cell.replace(",", ".")) for cell in filled}
        if fraction := next((cell for cell in cells if numbers.get(cell, 0) % 1), None):
            raise DataError(f"{sheet.place(cells.index(fraction))}: the label {fraction} is no name or whole number.")
        return [numbers.get(cell) for cell in cells]
    if alike := look_alikes(cells):
        raise DataError(
            f"{sheet.place(cells.index(alike[1]))}: the labels '{alike[0]}' and '{alike[1]}' look like one. "
            "Spell them alike, or apart."
        )
    return [-1 if cell == "-1" else cell for cell in cells]


def _rows(lists: list[Any], names: Sequence[str] | None) -> Any:
    """A list is a value for each class, or else the classes that apply."""
    lists = [each or [] for each in lists]
    values = {value for each in lists for value in each}
    if not names and len(set(map(len, lists))) == 1 and all(not isinstance(v, str) and v <= 1 for v in values):
        return lists
    numbered = all(isinstance(value, int) for value in values)
    classes = range(len(names) if names else max(values, default=0) + 1) if numbered else sorted(values)
    positions = {name: position for position, name in enumerate(classes)}
    rows = np.zeros((len(lists), len(classes)), np.float32)
    for row, each in zip(rows, lists, strict=True):
        row[[positions[value] for value in each if value in positions]] = 1
    return rows

"""A table's numbers as features: which columns are meant, and how their cells are written."""

from __future__ import annotations

import re
import warnings
from collections.abc import Collection, Sequence
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute

from oodbench import DataError, Source, digest_rows
from oodbench_plugins.datasets.csv_file import plain
from oodbench_plugins.datasets.sheet import Sheet

Rows = NDArray[np.int64]
Mark = Literal[".", ","]

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", ".")
# Headers of columns that say which sample a row is, or what it is, and would give that away as features.
_NO_FEATURE = re.compile(
    r"(.*[_.-])?(id|idx|index|uid|uuid|label|labels|target|class|split|fold|ood)|id_.*|unnamed:_\d+|__index_level_\d+__"
    r"|row|row_?(no|num|number|names?)|no\.?|#|category|outcome|diagnosis|outlier|is_outlier|anomaly|is_anomaly"
)
_MEASURE = re.compile(r".+[_.-](index|class|fold)")  # such as `refractive_index`; the cells have to tell
_NUMERAL = r"^[$€£(]?\s*[-+]?[\d.,'’\s\x{a0}\x{202f}]*\d[.,]?(e[-+]?\d+)?\s*[-%$€£)]?$|^[-+]?inf(inity)?$"
_DATE = r"^\d+\.\d\d?\.\d+$"
_PLAIN = r"^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$"
ENOUGH_ROWS = 10  # to tell a column that counts rows or repeats the label from chance


class Numbers(Source):
    """Features whose columns have names. A column of lists gives several features."""

    def __init__(self, columns: dict[str, NDArray[np.float32]]) -> None:
        self.columns = columns
        self.shapes = {"features": (sum(values.shape[1] for values in columns.values()),)}
        self._features: NDArray[np.float32] | None = None

    def conform(self, earlier: Sequence[Source]) -> None:
        first = next((source for source in earlier if isinstance(source, Numbers)), self)
        ours, theirs = ({plain(name): name for name in source.columns} for source in (self, first))
        if absent := [name for key, name in theirs.items() if key not in ours]:
            raise DataError(
                f"its features lack {listed(absent)}, which an earlier set has. "
                "Give all sets the same `features`, or name what is no feature in `ignore`."
            )
        if spare := [name for key, name in ours.items() if key not in theirs]:
            warnings.warn(f"Left out {listed(spare)}, which the first set lacks.", stacklevel=1)
        Numbers.__init__(self, {name: self.columns[ours[key]] for key, name in theirs.items()})

    def digests(self, rows: Rows) -> NDArray[np.uint64]:
        if not np.isfinite(features := self.column("features", rows)).all():
            bad = [name for name, values in self.columns.items() if not np.isfinite(values[rows]).all()]
            raise DataError(f"A value of {listed(bad)} is missing, or is no finite number.")
        return digest_rows(features)

    def column(self, name: str, rows: Rows) -> NDArray[np.float32]:
        if self._features is None:
            self._features = np.hstack(list(self.columns.values()))
        return self._features[rows]


def listed(headers: Sequence[str]) -> str:
    more = f" and {len(headers) - 5:,} more" if headers[5:] else ""
    return f"the column{'s' * (len(headers) > 1)} {', '.join(repr(header) for header in headers[:5])}{more}"


def feature_columns(sheet: Sheet, taken: Collection[str], label: Sequence[str]) -> list[str]:
    """The columns of numbers that have no other use. Judged on all rows, so that the sets of one file agree."""
    free = [header for header in sheet.columns if header not in taken]
    telling = [header for header in free if _names_no_feature(header)]
    texts = [header for header in free if header not in telling and not _holds_numbers(sheet, header)]
    features = [header for header in free if header not in {*telling, *texts}]
    if not features:
        raise DataError(
            f"{sheet.path} has no columns of numbers to read as features. Give `text: COLUMN`, `image: COLUMN` or "
            f"`features: [COLUMN, ...]`. It has {listed(list(sheet.columns))}."
        )
    for headers, reason in (telling, "named like an id or a label"), (texts, "not numbers"):
        if headers:
            step = "Name the features in `features`, or the rest in `ignore`."
            warnings.warn(f"Left out of the features, as {reason}: {listed(headers)}. {step}", stacklevel=1)
    if not label and (y := sheet.find("y")) in features and not sheet.find("x"):
        raise _doubt(sheet, str(y), "may be the label. If it is, give it as `label`")
    return features


def refuse_leaks(sheet: Sheet, columns: dict[str, NDArray[np.float32]], labels: Rows) -> None:
    """Columns of whole numbers that count the rows, or repeat the label under another name."""
    classes = len(np.unique(labels))
    for header, values in columns.items():
        if values.shape[1] > 1 or len(values) < ENOUGH_ROWS or (values % 1).any():
            continue
        if (np.diff(values[:, 0]) > 0).all():
            raise _doubt(sheet, header, "rises with every row, as an id does")
        pairs = np.unique(np.column_stack([values, labels]), axis=0) if 1 < classes <= len(labels) / 3 else ()
        if len(pairs) == classes == len(np.unique(values)):
            raise _doubt(sheet, header, "repeats the label")


def _doubt(sheet: Sheet, header: str, reason: str) -> DataError:
    return DataError(
        f"{sheet.path}: the column '{header}' {reason}. Leave it out with `ignore: [{header}]`, "
        "or list the `features` to keep it."
    )


def _names_no_feature(header: str) -> bool:
    name = plain(re.sub(r"(?<=[a-z])(?=I[Dd]$)", "_", header))  # PassengerId
    return bool(_NO_FEATURE.fullmatch(name)) and not _MEASURE.fullmatch(name)


def is_list(kind: Any) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def _is_number(kind: Any) -> bool:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal
    return any(test(kind) for test in tests)


def _is_text(kind: Any) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def _holds_numbers(sheet: Sheet, header: str) -> bool:
    """Most cells decide, so that one bad cell is reported and does not cost the whole column."""
    column = sheet.columns[header]
    if not _is_text(column.type):
        return header not in sheet.class_names and _is_number(
            column.type.value_type if is_list(column.type) else column.type
        )
    cells = _tidy(column)
    filled = cells.filter(compute.invert(compute.is_in(cells, pa.array(MISSING))))
    return bool(2 * (_matches(filled, _NUMERAL) & ~_matches(filled, _DATE)).sum() >= len(filled) > 0)


def _tidy(column: Any) -> Any:
    cells = compute.utf8_lower(compute.utf8_trim_whitespace(column.fill_null("")))
    for written, meant in ("−", "-"), ("true", "1"), ("false", "0"):
        cells = compute.replace_substring(cells, written, meant)
    return cells


def _matches(cells: Any, pattern: str) -> NDArray[np.bool_]:
    return np.asarray(compute.match_substring_regex(cells, pattern), bool)


def _grouped(mark: Mark, decimals: bool = True) -> str:
    """A number with its thousands set apart, where `mark` is the decimal mark."""
    other = "," if mark == "." else "."
    return rf"^[-+]?[1-9]\d{{0,2}}([{other}'’ \x{{a0}}\x{{202f}}]\d{{3}})+" + (rf"([{mark}]\d*)?$" if decimals else "$")


def read_numbers(
    sheet: Sheet, headers: Sequence[str], rows: Rows, mark: Mark | None, strict: bool = True
) -> dict[str, NDArray[np.float32]]:
    """Some rows of each column, as N×1, or N×D for a column of lists. Unless `strict`, a bad cell is NaN."""
    written = {header: _tidy(sheet.columns[header]) for header in headers if _is_text(sheet.columns[header].type)}
    mark = mark or _decimal_mark(sheet, written)
    columns = {}
    for header in headers:
        values = _parsed(written[header].take(rows), mark) if header in written else _stored(sheet, header, rows)
        with np.errstate(over="ignore"):
            columns[header] = values.astype(np.float32).reshape(len(rows), -1)
        if strict and len(bad := rows[~np.isfinite(columns[header]).all(1)]):
            cell = sheet.texts(header)[bad[0]]
            fault = "is missing" if cell.lower() in MISSING else f"is '{cell:.40}', which is no finite number"
            raise DataError(
                f"{sheet.place(int(bad[0]))}: the value of '{header}' {fault} ({len(bad):,} such in that column). "
                f"Give it the number that the model should read, or leave the column out with `ignore: [{header}]`."
            )
    return columns


def _decimal_mark(sheet: Sheet, written: dict[str, Any]) -> Mark:
    """A point, unless some number can only have a decimal comma. `1,234` alone settles nothing."""
    commas = {header: cells for header, cells in written.items() if _matches(cells, ",").any()}
    if not commas:
        return "."

    def proves(mark: Mark, other: Mark) -> bool:
        ending = rf"^[-+]?[\d{other}'’ \x{{a0}}\x{{202f}}]*[{mark}]\d+(e[-+]?\d+)?$"
        return any(
            (_matches(cells, ending) & ~_matches(cells, _grouped(other, False))).any() for cells in written.values()
        )

    if (comma := proves(",", ".")) != proves(".", ","):
        return "," if comma else "."
    header, cells = next(iter(commas.items()))
    row = int(_matches(cells, ",").argmax())
    raise DataError(
        f"{sheet.place(row)}: the comma in '{cells[row].as_py()}' of '{header}' may mark decimals or thousands, and "
        "the other cells do not settle it. Write all numbers alike, or give `decimal: ','` or `decimal: '.'`."
    )


def _parsed(cells: Any, mark: Mark) -> NDArray[np.float64]:
    """NaN where a cell is no number."""
    if mark == "," or not _matches(cells, _PLAIN).all():
        bare = compute.replace_substring_regex(cells, rf"[^-+\d{mark}]", "")
        cells = compute.if_else(_matches(cells, _grouped(mark)), bare, cells)
        if mark == ",":
            cells = compute.replace_substring(compute.replace_substring(cells, ".", "?"), ",", ".")
        cells = compute.if_else(_matches(cells, _PLAIN), cells, "nan")
    return np.asarray(cells.cast(pa.float64()))


def _stored(sheet: Sheet, header: str, rows: Rows) -> NDArray[np.float64]:
    column = sheet.columns[header].take(rows)
    if is_list(column.type):
        lengths = np.asarray(compute.list_value_length(column).fill_null(0))
        if len(odd := rows[(lengths != lengths.max()) | (lengths == 0)]):
            raise DataError(f"{sheet.place(int(odd[0]))}: '{header}' is empty, or shorter than in other rows.")
        column = compute.list_flatten(column)
    if not _is_number(column.type):
        raise DataError(f"{sheet.path}: the column '{header}' holds {column.type}, not numbers. Leave it out.")
    return np.asarray(column.cast(pa.float64(), safe=False))

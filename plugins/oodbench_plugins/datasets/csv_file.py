"""CSV files as people save them: with commas, semicolons or tabs, and perhaps a title above the header."""

import csv
import re
from collections.abc import Collection, Iterator
from itertools import product
from pathlib import Path

from oodbench import DataError
from oodbench_plugins.datasets.imglist import read_text
from oodbench_plugins.datasets.where import caseless

DELIMITERS = "\t;,"
HEADER_WITHIN = 100  # lines
LONGEST_CELL = 2**31 - 1

Record = tuple[int, list[str]]  # a line number, and a cell for each column


def plain(header: str) -> str:
    """The form in which headers are compared."""
    return "_".join(caseless(header).split())


def read_csv(path: Path, known: Collection[str] = (), trim: bool = True) -> tuple[list[str], Iterator[Record]]:
    """The headers, and the rows that are not blank. `known` has headers that may be there, in their plain form."""
    lines = read_text(path).split("\n")
    if not any(line.strip() for line in lines):
        raise DataError(f"{path} is empty. Give it a header, and a line for each row.")
    start, delimiter = _find_header(lines[:HEADER_WITHIN], set(known))
    records = _records(path, lines, start, delimiter, trim or f"{delimiter} " in lines[start])
    header = [cell.strip() for cell in next(records)[1]]
    names = list(map(plain, header))
    if len(set(filter(None, names))) < sum(map(bool, names)):
        repeated = next(name for name in names if name and names.count(name) > 1)
        raise DataError(f"{path} has two columns named '{repeated}'. Rename one.")
    return header, _under(header, records, path)


def _find_header(lines: list[str], known: set[str]) -> tuple[int, str]:
    """The first line that names a known column; else the first that is as wide as the next. A title is neither."""
    numbers = [number for number, line in enumerate(lines) if line.strip(DELIMITERS + ' "')] or [0]
    cells = {
        (number, delimiter): [plain(cell) for cell in next(csv.reader([lines[number][:100_000]], delimiter=delimiter))]
        for number, delimiter in product(numbers, DELIMITERS)
    }
    wide = [place for place, row in cells.items() if len(row) > 1 and 2 * sum(map(bool, row)) >= len(row)]
    for place in wide:
        if known.intersection(cell.strip('"') for cell in cells[place]):
            return place
    if not known.intersection(cells[numbers[0], ","]):
        following = dict(zip(numbers, [*numbers[1:], numbers[-1]], strict=True))
        for number, delimiter in wide:
            row = cells[number, delimiter]
            if len(row) == len(cells[following[number], delimiter]) and not (len(row) == 2 and not row[1]):
                return number, delimiter
    return numbers[0], max(reversed(DELIMITERS), key=lines[numbers[0]].count)


def _records(path: Path, lines: list[str], start: int, delimiter: str, trim: bool) -> Iterator[Record]:
    csv.field_size_limit(LONGEST_CELL)
    below = lines[start:]
    reader = csv.reader(
        (f"{line}\n" for line in below),
        delimiter=delimiter,
        skipinitialspace=trim,
        quoting=csv.QUOTE_NONE if delimiter == "\t" and _quotes_are_text(below) else csv.QUOTE_MINIMAL,
        strict=True,  # a quote that is never closed would swallow the rows below it
    )
    try:
        for cells in reader:
            if reader.line_num == 1 or any(map(str.strip, cells)):
                yield start + reader.line_num, list(map(str.strip, cells)) if trim else cells
    except csv.Error as error:
        raise DataError(f"{path}, line {start + reader.line_num}: {error}. Check its quotes.") from error


def _quotes_are_text(lines: list[str]) -> bool:
    """Many corpora have a row on each line, with tabs between the cells and no quoting at all."""
    if len({line.count("\t") for line in lines if line}) > 1:
        return False
    opened = (cell for line in lines if '"' in line for cell in line.split("\t") if cell.startswith('"'))
    return not all(re.fullmatch(r'"([^"]|"")*"', cell) for cell in opened)


def _under(header: list[str], records: Iterator[Record], path: Path) -> Iterator[Record]:
    for line, cells in records:
        if any(header[len(cells) :]) or any(map(str.strip, cells[len(header) :])):
            raise DataError(
                f"{path}, line {line}: {len(cells)} cells stand under {len(header)} headers. "
                "Correct it. A cell that holds the separator, such as a decimal comma, needs quotes."
            )
        yield line, cells[: len(header)] + [""] * (len(header) - len(cells))

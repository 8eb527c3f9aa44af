"""What a detector says of each sample, and how that is printed."""

import csv
import io
import json
from collections.abc import Sequence
from dataclasses import asdict, astuple, dataclass, fields
from typing import Literal

from tabulate import tabulate

from oodbench.results.text import for_csv, printable


@dataclass(frozen=True)
class Verdict:
    sample: str  # its path, or its place among the inputs
    verdict: Literal["id", "ood", "error"]
    prediction: str | None = None  # the class, if the model predicts one
    score: float | None = None  # higher means ID
    p_value: float | None = None  # about this share of ID data scores as low
    error: str | None = None


def render(verdicts: Sequence[Verdict], form: str) -> str:
    if form == "json":
        return json.dumps(list(map(asdict, verdicts)), indent=2)
    names = [field.name for field in fields(Verdict)]
    if form == "csv":
        rows = ([for_csv(cell) if isinstance(cell, str) else cell for cell in astuple(each)] for each in verdicts)
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows([names, *rows])
        return text.getvalue().removesuffix("\n")
    cells = [[_shown(cell) for cell in astuple(each)[:-1]] for each in verdicts]
    # A slide named 007 is not the number 7.
    return tabulate(cells, names[:-1], disable_numparse=True, colalign=["left"] * 3 + ["right"] * 2 if cells else None)


def _shown(cell: str | float | None) -> str:
    return "" if cell is None else printable(cell) if isinstance(cell, str) else f"{cell:.5g}"

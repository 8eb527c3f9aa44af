"""The report that every run writes."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from oodbench.results import Results
from oodbench.tables import as_html

if TYPE_CHECKING:
    from PIL.Image import Image


def write_report(results: Results, folder: Path, thumbnail: Callable[[str, int], Image | None]) -> Path:
    path = folder / "report.html"
    path.write_text(f'<!doctype html><meta charset="utf-8">{as_html(results)}', encoding="utf-8")
    return path

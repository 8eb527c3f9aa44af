"""The report that every run writes: the leaderboard's views, and the samples that each detector got most wrong."""

from __future__ import annotations

import base64
import io
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from oodbench.leaderboard.board import Benchmark
from oodbench.leaderboard.listings import listings_of
from oodbench.leaderboard.site import Json, benchmark_page, render
from oodbench.metrics import threshold95
from oodbench.reporting.results import ID_TEST, Entry, Results
from oodbench.reporting.tables import unranked
from oodbench.reporting.text import printable
from oodbench.reporting.versioned import write_text

if TYPE_CHECKING:
    from PIL.Image import Image

Thumbnail = Callable[[str, int], "Image | None"]

SHOWN = 8  # mistakes of each kind, per entry
FLAGGED = 20  # instances per set and entry
PICTURES = 200  # per report, as each costs an image decoded; the best entries come first
SIDE = 112


def write_report(results: Results, folder: Path, thumbnail: Thumbnail) -> Path:
    """Write report.html. `thumbnail(set key, sample index)` gives a sample's picture, or None."""
    pages = []
    if listings := listings_of(results):
        listings.sort(key=lambda listing: -listing.contender().values["auroc"].mean())
        page, gallery = benchmark_page(Benchmark(results.benchmark, listings)), _Gallery(results, thumbnail)
        firsts = {(entry.model, entry.postprocessor): entry for entry in reversed(results.entries)}
        for listing, shown in zip(listings, page["entries"], strict=True):
            entry = firsts[listing.model, listing.postprocessor]
            shown |= gallery.mistakes(entry) | {"flagged": _flagged(results, entry)}
        pages.append(page | {"pictures": gallery.pictures})
    run = {"name": results.benchmark, "partial": results.partial, "notes": [*results.warnings, *unranked(results)]}
    write_text(folder / "report.html", render(f"{results.benchmark}: oodbench report", pages, run=run))
    return folder / "report.html"


class _Gallery:
    def __init__(self, results: Results, thumbnail: Thumbnail) -> None:
        self.results, self.thumbnail = results, thumbnail
        self.pictures: dict[str, str | None] = {}

    def mistakes(self, entry: Entry) -> Json:
        """The worst on each side of the threshold that keeps 95% of ID."""
        ids, threshold = entry.scores[ID_TEST], threshold95(entry.scores[ID_TEST])
        rejected = [(ID_TEST, index) for index in np.argsort(ids)[:SHOWN].tolist() if ids[index] < threshold]
        accepted = [
            (key, index)
            for key in entry.metrics
            for index in np.argsort(-entry.scores[key])[:SHOWN].tolist()
            if entry.scores[key][index] >= threshold
        ]
        accepted.sort(key=lambda place: -entry.scores[place[0]][place[1]])
        return {
            "accepted": [self._sample(entry, *place) for place in accepted[:SHOWN]],
            "rejected": [self._sample(entry, *place) for place in rejected],
        }

    def _sample(self, entry: Entry, key: str, index: int) -> Json:
        info, picture = self.results.sets[key], f"{key}/{index}"
        if picture not in self.pictures and len(self.pictures) < PICTURES:
            image = self.thumbnail(key, index)
            self.pictures[picture] = None if image is None else _address(image)
        return {
            "set": printable(info.name),
            "id": printable(str(info.arrays["ids"][index])),
            "score": f"{entry.scores[key][index]:.6g}",
            "picture": picture,
        }


def _address(image: Image) -> str:
    small = image.convert("RGB")
    small.thumbnail((SIDE, SIDE))
    # JPEG would smear an image of a few pixels, which PNG holds in less space anyway.
    small.save(buffer := io.BytesIO(), kind := "png" if max(small.size) <= 32 else "jpeg")
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _flagged(results: Results, entry: Entry) -> list[Json | None] | None:
    """For each OOD set, how many instances were flagged, and the first few."""
    if ID_TEST not in entry.instance_scores:
        return None

    def of_set(key: str) -> Json:
        scores = entry.instance_scores[key]
        records = results.flagged(entry, key, limit=FLAGGED)
        return {
            "count": int((scores < threshold95(entry.instance_scores[ID_TEST])).sum()),
            "of": len(scores),
            "rows": [
                {name: f"{value:.6g}" if name == "score" else printable(str(value)) for name, value in record.items()}
                for record in records
            ],
        }

    return [of_set(info.key) if info.key in entry.instance_scores else None for info in results.with_role("ood")]

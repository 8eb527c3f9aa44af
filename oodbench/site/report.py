"""The report that every run writes: the leaderboard's views, and the samples that each detector got most wrong."""

import base64
import io
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image

from oodbench.data.samples import Samples
from oodbench.metrics import threshold95
from oodbench.results.results import ID_TEST, Entry, Results
from oodbench.results.tables import absent, beside_published, unranked
from oodbench.results.text import printable
from oodbench.results.versioned import write_text
from oodbench.site.board import Benchmark
from oodbench.site.entries import entry_files
from oodbench.site.pages import Json, benchmark_page, render

SHOWN = 8  # mistakes of each kind, per entry
FLAGGED = 20  # instances per set and entry
PICTURES = 200  # per report, as each costs an image decoded; the best entries come first
SIDE = 112


def write_report(results: Results, folder: Path, sets: Mapping[str, Samples]) -> Path:
    """Write report.html. The pictures come from `sets`, which are those of the first seed."""
    pages = []
    if files := entry_files(results):
        files.sort(key=lambda file: -file.summary().values["auroc"].mean())
        page, gallery = benchmark_page(Benchmark(results.benchmark, files), results.caveats), _Gallery(results, sets)
        firsts = {(entry.model, entry.postprocessor): entry for entry in reversed(results.entries)}
        for file, shown in zip(files, page["entries"], strict=True):
            entry = firsts[file.model, file.postprocessor]
            shown |= gallery.mistakes(entry) | {"flagged": _flagged(results, entry)}
        pages.append(page | {"pictures": gallery.pictures})
    run = {
        "name": results.benchmark,
        "partial": results.partial,
        "notes": [*results.warnings, *unranked(results), *absent(results)],
        "published": beside_published(results),
    }
    write_text(folder / "report.html", render(f"{results.benchmark}: oodbench report", pages, run=run))
    return folder / "report.html"


class _Gallery:
    def __init__(self, results: Results, sets: Mapping[str, Samples]) -> None:
        self.results, self.sets = results, sets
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
        info, picture = self.results.sets[key].at(entry.seed), f"{key}/{index}"
        if picture not in self.pictures and len(self.pictures) < PICTURES:
            image = _picture(self.sets[key], index) if key in self.sets else None
            self.pictures[picture] = None if image is None else _address(image)
        return {
            "set": printable(info.name),
            "id": printable(str(info.arrays["ids"][index])),
            "score": f"{entry.scores[key][index]:.6g}",
            "picture": picture,
        }


def _picture(samples: Samples, position: int) -> Image.Image | None:
    """For a bag, its first four instances."""
    flat, bags = samples.instances, samples.bags
    rows = bags.members[bags.offsets[position] : bags.offsets[position + 1]][:4] if bags else [position]
    images = [] if flat.source.shapes else [flat.read(row) for row in rows]
    if not images or not all(isinstance(image, Image.Image) for image in images):
        return None
    side = min(images[0].size)
    sheet = Image.new("RGB", (2 * side, 2 * side))
    for index, image in enumerate(images):
        sheet.paste(image.resize((side, side)), (index % 2 * side, index // 2 * side))
    return sheet if len(images) > 1 else images[0]


def _address(image: Image.Image) -> str:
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

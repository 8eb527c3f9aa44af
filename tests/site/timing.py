"""CPU time of intervals at ImageNet's size, and of building a large site: python -m tests.site.timing"""

import tempfile
import time
from pathlib import Path

import numpy as np

from oodbench.results.results import Results
from oodbench.results.tables import render
from oodbench.results.versioned import write_document
from oodbench.site.board import VERSION, Board
from oodbench.site.entries import entry_files
from oodbench.site.pages import build
from oodbench.site.report import write_report
from tests.made_up import entry_of, results_of

COUNTS = {"id.test": 50_000, **{f"ood.group-{index % 2}.set-{index}": 12_800 for index in range(14)}}


def timed(label, work):
    start = time.process_time()
    work()
    print(f"{label}: {time.process_time() - start:.2f} s")


def main(folder):
    rng = np.random.default_rng(0)
    # Scores in float32 have a few ties, as real ones do, and those take the slower path.
    scores = [{key: rng.normal(key == "id.test", 1, n).astype("f4") for key, n in COUNTS.items()} for _ in range(40)]
    results = results_of(entry_of(scores[0]))
    results.entries = [entry_of(own, f"method-{index}") for index, own in enumerate(scores)]
    timed("metrics and intervals, 40 methods × 14 sets", results.measure)
    results.save(folder / "run")
    timed("loading them and printing the table", lambda: render(Results.load(folder / "run")))
    timed("their report, without pictures", lambda: write_report(results, folder, lambda *_: None))
    entries = entry_files(results)
    for index in range(2000):
        content = entries[index % 40].model_dump() | {"model": f"model-{index // 40}"}
        write_document(folder / "entries" / f"{index}.json", "entry", VERSION, content)
    timed("a site of 2,000 such entries", lambda: build(Board(folder), folder))
    for name in ("entries/0.json", "index.html"):
        print(f"{name}: {(folder / name).stat().st_size / 1000:,.0f} kB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))

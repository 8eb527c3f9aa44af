"""Small data sets and specs for the tests of the core."""

from collections import Counter
from pathlib import Path

import numpy as np

import oodbench

TOYS = str(Path(__file__).with_name("toys.py"))
SIZES = {"train": 90, "val": 30, "test": 45, "tuning": 30, "noise": 40, "dark": 20}


def images(folder, scale=1):
    """Three classes of 8×8 images, each with its own bright band, and outliers."""
    rng = np.random.default_rng(0)
    for name, count in SIZES.items():
        pixels = rng.integers(0, 256 if name in ("tuning", "noise") else 40, (count * scale, 8, 8), dtype=np.uint8)
        labels = np.arange(len(pixels)) % 3
        for image, label in zip(pixels, labels, strict=True) if name in ("train", "val", "test") else ():
            image[2 * label + 1 : 2 * label + 3] += 200
        np.savez(folder / f"{name}.npz", images=pixels, labels=labels)
    return _spec(folder, "arrays", {"model": "toy"})


def features(folder):
    """Four features, of which only the second tells ID from OOD."""
    rng = np.random.default_rng(0)
    for name, count in SIZES.items():
        values = rng.normal(size=(count, 4)) + np.array([9, 3 * (name in ("train", "val", "test")), 0, 0])
        np.savez(folder / f"{name}.npz", features=values, labels=np.arange(count) % 3)
    np.savez(folder / "head.npz", weight=rng.normal(size=(3, 4)))
    return _spec(folder, "features", {"model": "linear-head", "path": str(folder / "head.npz")})


def _spec(folder, kind, model):
    def entry(name):
        return {"dataset": kind, "path": str(folder / f"{name}.npz")}

    return {
        "name": "toy",
        "id": {role: entry(role) for role in ("train", "val", "test")},
        "ood": {"far": {"noise": entry("noise"), "dark": entry("dark")}},
        "models": {"net": model},
        "postprocessors": ["msp"],
    }


def tuned(spec):
    test = spec["id"]["test"]
    return spec | {"tuning": test | {"path": test["path"].replace("test.npz", "tuning.npz")}}


def in_bags(spec):
    def wrap(entries):
        return {name: {"dataset": "toy-bags", "of": entry} for name, entry in entries.items()}

    return spec | {"id": wrap(spec["id"]), "ood": {"far": wrap(spec["ood"]["far"])}}


def run(spec, **options):
    return oodbench.run(spec, plugins=[TOYS], **options)


def all_scores(results):
    assert [entry.reason for entry in results.entries if entry.status != "ok"] == []
    return {(entry.name, entry.seed, key): entry.scores[key] for entry in results.entries for key in entry.scores}


def assert_same_scores(first, second, tolerance=1e-4):
    first, second = all_scores(first), all_scores(second)
    assert first.keys() == second.keys()
    for key in first:
        np.testing.assert_allclose(first[key], second[key], rtol=tolerance, atol=tolerance, err_msg=str(key))


class Work:
    """What the toy plugins have done since the last look."""

    def __init__(self, log):
        self.log = log

    def __call__(self):
        counts = Counter()
        for line in self.log.read_text().splitlines() if self.log.exists() else ():
            event, count = line.split()
            counts[event] += int(count)
        self.log.write_text("")
        return counts

"""Clocks, tables and generated features."""

import subprocess
import sys
import time

import numpy as np
import torch
from tabulate import tabulate

WIDTH, CLASSES = 2048, 1000


def timed(work, at_least=0.0):
    """Seconds and the result. Quick work is repeated for `at_least` seconds, and its best time kept."""
    times = []
    while not times or sum(times) < at_least:
        began = time.perf_counter()
        result = work()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - began)
    return min(times), result


def python(module, *arguments):
    """What a module prints, run in a new process."""
    outcome = subprocess.run([sys.executable, "-m", module, *map(str, arguments)], capture_output=True, text=True)
    assert outcome.returncode == 0, outcome.stderr[-3000:] + outcome.stdout[-3000:]
    return outcome.stdout


def show(rows, *headers):
    print(tabulate(rows, headers, tablefmt="github", floatfmt=".3g"), end="\n\n", flush=True)


class Generated:
    """Non-negative features about class centres, with a head that mostly finds their class."""

    def __init__(self, width=WIDTH, classes=CLASSES):
        self.rng = np.random.default_rng(0)
        self.centres = self.rng.standard_normal((classes, width), np.float32)
        self.weight = self.centres * np.float32(40 / width)
        self.bias = self.rng.standard_normal(classes, np.float32) / 10

    def draw(self, count, strength=0.5):
        labels = self.rng.permutation(count) % len(self.centres)
        features = self.rng.standard_normal((count, self.centres.shape[1]), np.float32)
        features += strength * self.centres[labels]
        return np.maximum(features, 0, out=features), labels

    def spec(self, folder, train, queries, val=0):
        """Writes the sets as .npy files, a part at a time, and returns their spec."""
        folder.mkdir(parents=True, exist_ok=True)
        np.savez(folder / "head.npz", weight=self.weight, bias=self.bias)
        sets = {}
        for name, count in {
            "train": train,
            "val": val,
            "tuning": val,
            "test": queries // 2,
            "ood": queries // 2,
        }.items():
            (folder / name).mkdir()
            stored = np.lib.format.open_memmap(
                folder / name / "features.npy", "w+", "f4", (count, self.weight.shape[1])
            )
            labels = np.empty(count, int)
            for start in range(0, count, 10_000):
                part = slice(start, min(start + 10_000, count))
                stored[part], labels[part] = self.draw(part.stop - start, 0.42 if name in ("ood", "tuning") else 0.5)
            np.save(folder / name / "labels.npy", labels)
            sets[name] = {"dataset": "features", "path": str(folder / name)}
        spec = {"id": {"train": sets["train"], "test": sets["test"]}, "ood": {"far": {"weak": sets["ood"]}}}
        if val:
            spec["id"]["val"], spec["tuning"] = sets["val"], sets["tuning"]
        return spec | {"models": {"head": {"model": "linear-head", "path": str(folder / "head.npz")}}}

"""Each feature on a small input and on ten times as much, through the command line and through Python."""

import os
import shutil
from functools import partial

import numpy as np
import yaml
from PIL import Image

import oodbench
from oodbench.results.versioned import write_document
from oodbench.site.board import VERSION, Board
from oodbench.site.entries import entry_files
from oodbench.site.pages import build
from tests import world
from tests.made_up import entry_of, results_of
from tests.speed.tools import Generated, python, show, timed


def running(spec, folder, device):
    """The command's arguments, and the same from Python."""
    (path := folder / "spec.yaml").write_text(yaml.safe_dump(spec))
    return ["run", path, "--device", device, "--out", folder / "out"], partial(oodbench.run, path, device=device)


def training(folder, count, device):
    spec = world.images(folder, scale=max(1, count // 90))
    return running(spec | {"models": {"cnn": {"model": "small-cnn", "epochs": 3}}}, folder, device)


def bags(folder, count, device):
    spec = world.images(folder, scale=max(1, count // 50))
    sizes = {"train": count, "val": count // 5, "test": count // 5}
    spec["id"] = {
        role: {"dataset": "bags", "of": spec["id"][role], "positive": [0], "count": n} for role, n in sizes.items()
    }
    spec["ood"] = {"far": {"noise": {"dataset": "bags", "of": spec["ood"]["far"]["noise"], "count": count // 5}}}
    model = {"model": "attention-mil", "epochs": 1, "preprocess": {"size": 28}}
    return running(spec | {"models": {"mil": model}, "postprocessors": ["msp", "instance-knn"]}, folder, device)


def slides(folder, count, device):
    rng, sets = np.random.default_rng(0), {}
    for name in ("train", "val", "test", "ood"):
        (folder / name).mkdir()
        for slide in range(5):
            np.save(folder / name / f"{name}{slide}.npy", rng.standard_normal((count // 20, 384), np.float32))
        sets[name] = {"dataset": "slides", "path": str(folder / name)}
    spec = {"ood": {"far": {"other": sets.pop("ood")}}, "id": sets, "models": {"none": {"model": "identity"}}}
    return running(spec | {"postprocessors": ["instance-knn"]}, folder, device)


def tuning(folder, count, device):
    spec = Generated(512, 100).spec(folder, 5000, 1000, val=count)
    return running(
        spec | {"postprocessors": ["gen", "react", "vra", "ash", "dice", "knn", "vim", "nci"]}, folder, device
    )


def intervals(folder, count, device):
    spec = Generated(16, 10).spec(folder, 100, count)
    return running(spec | {"postprocessors": ["msp", "mls", "ebo", "entropy"]}, folder, device)


def metrics(folder, count, device):
    return None, partial(oodbench.metrics.evaluate, *np.random.default_rng(0).normal(size=(2, count // 2)))


def site(folder, count, device):
    rng = np.random.default_rng(0)
    results = results_of(entry_of({key: rng.normal(size=400) for key in ("id.test", "ood.far.a", "ood.near.b")}))
    [entry] = entry_files(results)
    for index in range(count):
        write_document(
            folder / "entries" / f"{index}.json", "entry", VERSION, entry.model_dump() | {"model": str(index)}
        )
    return ["leaderboard", "build", "--board", folder, "--out", folder / "site"], lambda: build(
        Board(folder), folder / "site"
    )


def pictures(folder, count):
    """Distinct 8×8 files, a thousand to a folder."""
    Image.new("L", (8, 8)).save(folder / "blank.bmp")
    blank = (folder / "blank.bmp").read_bytes()
    for index in range(count):
        home = folder / "files" / str(index // 1000)
        if index % 1000 == 0:
            home.mkdir(parents=True)
        (home / f"{index}.bmp").write_bytes(blank[:-8] + index.to_bytes(8))
    return folder / "files"


def detect(folder, count, device):
    spec = world.images(folder) | {"models": {"cnn": {"model": "small-cnn", "epochs": 1}}, "postprocessors": ["knn"]}
    spec["id"]["calibration"] = spec["id"].pop("val")
    path, files = running(spec, folder, device)[0][1], pictures(folder, count)
    python("oodbench", "export", path, "--postprocessor", "knn", "--out", folder / "knn.ood")
    return ["detect", folder / "knn.ood", files, "--format", "csv"], lambda: oodbench.Detector.load(
        folder / "knn.ood"
    ).detect(files)


CASES = {
    training: (90_000, "images"),
    bags: (5_000, "bags"),
    slides: (500_000, "patches"),
    tuning: (20_000, "samples a side"),
    intervals: (500_000, "scores"),
    metrics: (10_000_000, "scores"),
    site: (2_000, "entries"),
    detect: (50_000, "files"),
}


def report(folder, device, share):
    rows = []
    for case, (large, unit) in CASES.items():
        seconds = {}
        for count in (small := round(share * large / 10), 10 * small):
            (home := folder / f"{case.__name__}-{count}").mkdir()
            arguments, call = case(home, count, str(device))
            for way, work in {"command": arguments and partial(python, "oodbench", *arguments), "python": call}.items():
                os.environ["OODBENCH_CACHE"] = str(home / way)
                seconds.setdefault(way, []).append(work and timed(work)[0])
            shutil.rmtree(home)
        growth = seconds["python"][1] / seconds["python"][0]
        rows.append((case.__name__, f"{10 * small:,} {unit}", *seconds["command"], *seconds["python"], growth))
    show(rows, "feature", "large input", "command, a tenth", "command", "Python, a tenth", "Python", "growth")

"""A training set that is listed and fingerprinted, though no method reads it."""

import os
import shutil
from functools import partial

import timm
import torch

from tests import world
from tests.speed.tools import python, show, timed
from tests.speed.width import pictures, running

FILES = 1_300_000


def report(folder, device, share):
    rows = []
    for count in (round(share * FILES / 10), round(share * FILES)):
        (home := folder / str(count)).mkdir()
        torch.save(timm.create_model("test_resnet", num_classes=3).state_dict(), home / "net.pt")
        model = {"model": "timm", "name": "test_resnet", "checkpoint": "net.pt"}
        spec = world.images(home) | {"models": {"net": model}}
        spec["id"] = {"train": {"dataset": "folder", "path": str(pictures(home, count))}, "test": spec["id"]["test"]}
        arguments, call = running(spec, home, str(device))
        command, seconds = partial(python, "oodbench", *arguments), []
        os.sync()  # or the runs would share the disk with the writing of these files
        for cache, work in (("python", call), ("command", command), ("command", command)):
            os.environ["OODBENCH_CACHE"] = str(home / cache)
            seconds.append(timed(work)[0])
        rows.append((f"{count:,}", *seconds))
        shutil.rmtree(home)
    show(rows, "files", "Python, s", "command, s", "command again, s")

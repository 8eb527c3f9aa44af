"""The real photographs of the cold run, as lists that both sides read."""

import os
from pathlib import Path

from timm.data import ImageNetInfo

from oodbench import IMAGE_SUFFIXES
from tests.speed.peer import NETWORK

OUTLIERS = ("dtd-10-classes", "miniplaces/natural", "inat-trees", "flowers", "pond-microbes")


def spec(folder, share):
    root = Path(os.environ["OODBENCH_TEST_DATA"]).absolute()
    classes = {name: index for index, name in enumerate(ImageNetInfo().label_names())}

    def listed(name, *sources):
        files = [file for source in sources for file in sorted((root / source).rglob("*"))]
        files = [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES]
        lines = [f"{file.relative_to(root)} {classes.get(file.parent.name, -1)}\n" for file in files]
        (folder / f"{name}.txt").write_text("".join(lines[: round(share * len(lines))]))
        return {"dataset": "imglist", "path": str(folder / f"{name}.txt"), "root": str(root)}

    train = listed("train", "imagenet-1k-sample/train", "imagenette/train")
    return {
        "id": {"train": train, "test": listed("test", "imagenet-1k-sample/val")},
        "ood": {"far": {(name := source.partition("/")[0]): listed(name, source) for source in OUTLIERS}},
        "models": {"resnet50": {"model": "timm", "name": NETWORK}},
    }

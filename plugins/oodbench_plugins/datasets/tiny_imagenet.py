"""Tiny ImageNet, in the layout of its archive."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from oodbench import DataError, Dataset, Download, Samples
from oodbench_plugins.datasets.folder import read_folder
from oodbench_plugins.datasets.imglist import listed_images, read_lines
from oodbench_plugins.datasets.published import counted, locate

_ADDRESS = "http://cs231n.stanford.edu/tiny-imagenet-200.zip"
_FOLDERS = ("tiny-imagenet-200", "tiny-imagenet/tiny-imagenet-200", "tiny-imagenet")
_COUNTS = {"train": 100_000, "val": 10_000, "test": 10_000}


class TinyImageNet(Dataset):
    """Tiny ImageNet: 200 of ImageNet's classes at 64×64. Its test images have no labels."""

    split: Literal["train", "val", "test"] = "val"

    watches_files = True

    def load(self, root: Path) -> Samples:
        folder = locate(f"Tiny ImageNet {self.split}", root, [f"{name}/{self.split}" for name in _FOLDERS])
        samples = read_folder(folder)
        # Many copies have had their validation images sorted into class folders.
        if self.split == "val" and not samples.classes:
            place = (folder / "val_annotations.txt").relative_to(root).as_posix()
            images = folder / "images" if (folder / "images").is_dir() else folder
            samples = _annotated(images, samples.ids.tolist(), locate("Tiny ImageNet's labels", root, [place]))
        return counted(samples, _COUNTS[self.split], folder)

    def downloads(self) -> Sequence[Download]:
        return [Download(_ADDRESS, f"{_FOLDERS[0]}/{self.split}", "90528d7ca1a48142e341f4ef8d21d0de", unpack_to=".")]


def _annotated(folder: Path, names: list[str], annotations: Path) -> Samples:
    """The images in the order that class folders would give. A line is a file, its class and a box."""
    classes = {words[0]: words[1] for words in map(str.split, read_lines(annotations)) if words[1:]}
    if unlabelled := [name for name in names if name not in classes]:
        raise DataError(
            f"{annotations} gives no class for {len(unlabelled):,} images, such as {unlabelled[0]}. "
            "Unpack the archive again."
        )
    labels, ordered = zip(*sorted((classes[name], name) for name in names), strict=True)
    return listed_images(folder, ordered, labels)

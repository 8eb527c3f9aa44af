"""ImageNet-1k, whose classes are always WordNet ids."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Literal

from oodbench import DataError, Dataset, Download, MissingError, Samples, watch
from oodbench_plugins.datasets.folder import read_folder
from oodbench_plugins.datasets.imglist import listed_images, read_list
from oodbench_plugins.datasets.openood import IMAGENET_REMEDY, OpenOODList
from oodbench_plugins.datasets.published import FETCH, counted, locate

_COUNTS = {"train": 1_281_167, "val": 50_000}
_FOLDERS = ("imagenet", "images_largescale/imagenet_1k", "ILSVRC/Data/CLS-LOC")
# Between them, these two label all of the validation images.
_LISTS = [OpenOODList(benchmark="imagenet", name=name) for name in ("test_imagenet", "val_imagenet")]


class ImageNet(Dataset):
    """ImageNet-1k (ILSVRC2012), in class folders or as the flat validation folder with OpenOOD's lists."""

    split: Literal["train", "val"] = "val"

    watches_files = True

    def load(self, root: Path) -> Samples:
        folder = locate(f"ImageNet {self.split}", root, [f"{name}/{self.split}" for name in _FOLDERS], IMAGENET_REMEDY)
        samples = read_folder(folder)
        if self.split == "val" and not samples.classes:
            samples = _labelled_by_lists(root, folder, samples.ids.tolist())
        strange = [name for name in samples.classes if not re.fullmatch(r"n\d{8}", name)]
        if strange or samples.labels.min() < 0:
            stray = strange[0] if strange else samples.ids[samples.labels.argmin()]
            raise DataError(f"{folder} holds '{stray}'. Put each image in a folder named by its id, such as n01440764.")
        return counted(samples, _COUNTS[self.split], folder)

    def downloads(self) -> Sequence[Download]:
        return [source.list_download for source in _LISTS if self.split == "val"]


def _labelled_by_lists(root: Path, folder: Path, names: list[str]) -> Samples:
    """The images of the flat folder, in the order that class folders would give."""
    from timm.data.imagenet_info import ImageNetInfo

    wordnet_ids: dict[int | str, str] = dict(enumerate(ImageNetInfo().label_names()))
    files = [root / source.list_file for source in _LISTS]
    watch(*files)
    classes = {
        PurePosixPath(name).name: wordnet_ids.get(label)
        for file in files
        if file.exists()
        for name, label in zip(*read_list(file), strict=True)
    }
    if unlabelled := [name for name in names if not classes.get(name)]:
        what = f"The labels of {len(unlabelled):,} images in the flat folder {folder}, such as {unlabelled[0]}"
        raise MissingError(what, next((file for file in files if not file.exists()), files[0]), FETCH)
    labels, ordered = zip(*sorted((classes[name], name) for name in names), strict=True)
    return listed_images(folder, ordered, labels)

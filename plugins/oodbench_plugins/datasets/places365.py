"""Places365-Standard."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from oodbench import Dataset, Download, Samples
from oodbench_plugins.datasets.imglist import listed_images, read_list
from oodbench_plugins.datasets.published import counted, locate, with_class_names

_ADDRESS = "http://data.csail.mit.edu/places/places365"
_COUNTS = {"train": 1_803_460, "val": 36_500}
_LISTS = {"train": "places365_train_standard.txt", "val": "places365_val.txt"}
_LISTS_MD5 = "35a0585fee1fa656440f3ab298f8479c"
_ARCHIVES = {  # by the folder that each holds
    "val_256": ("val_256.tar", "e27b17d8d44f4af9a78502beb927f808"),
    "val_large": ("val_large.tar", "9b71c4993ad89d2d8bcbdc4aef38042f"),
    "data_256": ("train_256_places365standard.tar", "53ca1c756c3d1e7809517cc47c5561c5"),
    "data_large": ("train_large_places365standard.tar", "67e186b496a84c929568076ed01a8aa1"),
}


class Places365(Dataset):
    """Places365-Standard's photographs of scenes."""

    split: Literal["train", "val"] = "val"
    small: bool | None = None  # the 256×256 edition or the full-size one; by default the first of them that is there

    watches_files = True

    def load(self, root: Path) -> Samples:
        what, folders = f"Places365 {self.split}", self._folders()
        renamed = [f"{name}_standard" for name in folders if self.split == "train"]  # as torchvision leaves them
        folder = locate(what, root, [*renamed, *folders])
        names, labels = read_list(file := locate(f"The list of {what}", root, [_LISTS[self.split]]))
        categories, _ = read_list(locate("The categories of Places365", root, ["categories_places365.txt"]))
        samples = listed_images(folder, [name.lstrip("/") for name in names], labels)
        # A category is written below its initial, as in /a/airfield.
        return counted(with_class_names(samples, [name[3:] for name in categories]), _COUNTS[self.split], file)

    def downloads(self) -> Sequence[Download]:
        archive, md5 = _ARCHIVES[folder := self._folders()[0]]
        return [
            Download(f"{_ADDRESS}/filelist_places365-standard.tar", _LISTS[self.split], _LISTS_MD5, unpack_to="."),
            Download(f"{_ADDRESS}/{archive}", folder, md5, unpack_to="."),
        ]

    def _folders(self) -> list[str]:
        editions = {None: ["256", "large"], True: ["256"], False: ["large"]}[self.small]
        return [f"{'val' if self.split == 'val' else 'data'}_{edition}" for edition in editions]

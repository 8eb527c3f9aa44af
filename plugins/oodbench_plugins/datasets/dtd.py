"""The Describable Textures Dataset."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from oodbench import Dataset, Download, Samples
from oodbench_plugins.datasets.folder import read_folder
from oodbench_plugins.datasets.imglist import listed_images, read_list
from oodbench_plugins.datasets.published import counted, locate

_ADDRESS = "https://www.robots.ox.ac.uk/~vgg/data/dtd/download/dtd-r1.0.1.tar.gz"
_COUNT = 5_640


class DTD(Dataset):
    """Describable Textures; all 5,640 images unless a split is chosen."""

    split: Literal["all", "train", "val", "test"] = "all"
    partition: int = 1  # which of the ten published ways to split it

    watches_files = True

    def validate(self) -> None:
        if not 1 <= self.partition <= 10:
            raise ValueError("partition must be from 1 to 10.")

    def load(self, root: Path) -> Samples:
        folder = locate("DTD", root, ["dtd/dtd/images", "dtd/images", "images_classic/texture"])
        if self.split == "all":
            return counted(read_folder(folder), _COUNT, folder)
        file = locate(f"DTD's {self.split} list", root, [f"dtd/dtd/{self._list}", f"dtd/{self._list}"])
        names, _ = read_list(file)
        return counted(listed_images(folder, names, [name.partition("/")[0] for name in names]), _COUNT // 3, file)

    def downloads(self) -> Sequence[Download]:
        provides = "dtd/dtd/images" if self.split == "all" else f"dtd/dtd/{self._list}"
        return [Download(_ADDRESS, provides, "fff73e5086ae6bdbea199a49dfb8a4c1", unpack_to="dtd")]

    @property
    def _list(self) -> str:
        return f"labels/{self.split}{self.partition}.txt"

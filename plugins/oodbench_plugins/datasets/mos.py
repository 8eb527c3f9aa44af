"""The three OOD sets that Huang and Li (2021) chose for ImageNet in their paper on MOS."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from oodbench import Dataset, Download, Samples
from oodbench_plugins.datasets.folder import read_folder
from oodbench_plugins.datasets.published import counted, locate

_ADDRESS = "http://pages.cs.wisc.edu/~huangrui/imagenet_ood_dataset"


class _Selection(Dataset):
    watches_files = True
    folder: ClassVar[str]
    md5: ClassVar[str]

    def load(self, root: Path) -> Samples:
        folder = locate(
            f"The {self.folder} set of MOS", root, [self.folder, f"images_largescale/{self.folder.lower()}"]
        )
        return counted(read_folder(folder), 10_000, folder)

    def downloads(self) -> Sequence[Download]:
        return [Download(f"{_ADDRESS}/{self.folder}.tar.gz", self.folder, self.md5, unpack_to=".")]


class INaturalist(_Selection):
    """The 10,000 plants from iNaturalist that MOS uses as OOD for ImageNet."""

    folder = "iNaturalist"
    md5 = "5be6ea8aa027d7b631916427b32cb335"


class SUN(_Selection):
    """The 10,000 natural scenes from SUN that MOS uses as OOD for ImageNet."""

    folder = "SUN"
    md5 = "8469c3ada62211477954ec1be53b12d0"


class Places(_Selection):
    """The 10,000 natural scenes from Places365 that MOS uses as OOD for ImageNet."""

    folder = "Places"
    md5 = "b5cb5eba2754ae2a28beea8718db699a"

"""PatchCamelyon, read from its HDF5 files a patch at a time."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import h5py

from oodbench import Dataset, Download, Samples
from oodbench_plugins.datasets.published import counted, google_drive, locate, parsing

_COUNTS = {"train": 262_144, "val": 32_768, "test": 32_768}
_SOURCES = {  # Google Drive id and torchvision's checksum; the authors' README has those of val and test exchanged
    ("train", "x"): ("1Ka0XfEMiwgCYPdTI-vv6eUElOBnKFKQ2", "1571f514728f59376b705fc836ff4b63"),
    ("train", "y"): ("1269yhu3pZDP8UYFQs-NYs3FPwuK-nGSG", "35c2d7259d906cfc8143347bb8e05be7"),
    ("val", "x"): ("1hgshYGWK8V-eGRy8LToWJJgDU_rXWVJ3", "d5b63470df7cfa627aeec8b9dc0c066e"),
    ("val", "y"): ("1bH8ZRbhSVAhScTS0p9-ZzGnX91cHT3uO", "2b85f58b927af9964a4c15b8f7e8f179"),
    ("test", "x"): ("1qV65ZqZvWzuIVthK8eVDhIwrbnsJdbg_", "d8c2d60d490dbd479f8199bdfa0cf6ec"),
    ("test", "y"): ("17BHrSrwWKjYsOgTMmoqrIjDy6Fa2o_gP", "60a7035772fbdb7f34eb86d4420cf66a"),
}
_REMEDY = "Run `oodbench fetch` on this spec, or get the file from https://zenodo.org/record/2546921 and gunzip it."


class PCAM(Dataset):
    """PatchCamelyon's 96×96 patches of lymph nodes; class 1 has tumour at its centre, class 0 has none."""

    split: Literal["train", "val", "test"] = "test"

    watches_files = True

    def load(self, root: Path) -> Samples:
        image_file, label_file = (locate(f"PCAM {self.split}", root, [self._place(key)], _REMEDY) for key in "xy")
        labels = _StoredArray(label_file, "y")[:].ravel()
        samples = Samples.from_images(_StoredArray(image_file, "x"), labels, [image_file])
        return counted(samples, _COUNTS[self.split], image_file)

    def downloads(self) -> Sequence[Download]:
        return [
            Download(google_drive(file_id), self._place(key), md5, unpack_to="pcam")
            for (split, key), (file_id, md5) in _SOURCES.items()
            if split == self.split
        ]

    def _place(self, key: str) -> str:
        return f"pcam/camelyonpatch_level_2_split_{'valid' if self.split == 'val' else self.split}_{key}.h5"


class _StoredArray:
    """An array in an HDF5 file. Each process opens the file for itself, since a handle cannot be shared."""

    def __init__(self, path: Path, key: str) -> None:
        self.path, self.key = path, key
        self.opened: dict[int, h5py.Dataset] = {}
        with parsing(path, "an HDF5 file of PCAM"), self._open() as file:
            self.shape, self.dtype = file[key].shape, file[key].dtype

    def _open(self) -> h5py.File:
        return h5py.File(self.path, locking=False)  # many cluster file systems have no locks

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getitem__(self, rows: int | slice) -> Any:
        with parsing(self.path, "an HDF5 file of PCAM"):
            if (process := os.getpid()) not in self.opened:
                self.opened.clear()
                self.opened[process] = self._open()[self.key]
            return self.opened[process][rows]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"opened": {}}

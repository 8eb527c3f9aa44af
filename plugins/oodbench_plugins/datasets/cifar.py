"""CIFAR-10 and CIFAR-100, from the pickles in which they are published."""

import os
import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

from oodbench import Dataset, Download, Samples
from oodbench_plugins.datasets.published import counted, locate, parsing, with_class_names

_COUNTS = {"train": 50_000, "test": 10_000}

# All that the pickle of an array refers to, from Python 2 and NumPy 1 onwards.
_ARRAY_PARTS = {
    "numpy.ndarray",
    "numpy.dtype",
    "numpy._core.multiarray._reconstruct",
    "numpy._core.multiarray.scalar",
    "numpy._core.numeric._frombuffer",
    "_codecs.encode",
}


class CIFAR10(Dataset):
    """CIFAR-10's 32×32 photographs; its classes go by name, from `airplane` to `truck`."""

    split: Literal["train", "test"] = "test"

    watches_files = True
    folder: ClassVar[str] = "cifar-10-batches-py"
    archive: ClassVar[str] = "cifar-10-python.tar.gz"
    md5: ClassVar[str] = "c58f30108f718f92721af3b95e74349a"
    label_key: ClassVar[str] = "labels"
    batches: ClassVar[Mapping[str, Sequence[str]]] = {
        "train": ["data_batch_1", "data_batch_2", "data_batch_3", "data_batch_4", "data_batch_5"],
        "test": ["test_batch"],
    }

    def load(self, root: Path) -> Samples:
        files = [self._locate(root, name) for name in self.batches[self.split]]
        images, labels = [], []
        for file in files:
            with parsing(file, "a CIFAR batch"):
                batch = _unpickle(file)
                images.append(batch["data"].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1))
                labels.append(batch[self.label_key])
        samples = Samples.from_images(np.ascontiguousarray(np.concatenate(images)), np.concatenate(labels), files)
        return counted(with_class_names(samples, self.class_names(root)), _COUNTS[self.split], root / self.folder)

    def class_names(self, root: Path) -> Sequence[str]:
        return "airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"

    def downloads(self) -> Sequence[Download]:
        provides = f"{self.folder}/{self.batches[self.split][-1]}"
        return [Download(f"https://www.cs.toronto.edu/~kriz/{self.archive}", provides, self.md5, unpack_to=".")]

    def _locate(self, root: Path, name: str) -> Path:
        return locate(f"{type(self).__name__} {self.split}", root, [f"{self.folder}/{name}"])


class CIFAR100(CIFAR10):
    """CIFAR-100's 32×32 photographs, with their fine classes by name."""

    folder = "cifar-100-python"
    archive = "cifar-100-python.tar.gz"
    md5 = "eb9058c3a382ffc7106e4002c42a8d85"
    label_key = "fine_labels"
    batches = {"train": ["train"], "test": ["test"]}

    def class_names(self, root: Path) -> Sequence[str]:
        with parsing(file := self._locate(root, "meta"), "CIFAR's class names"):
            return [os.fsdecode(name) for name in _unpickle(file)["fine_label_names"]]


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core", "numpy._core")
        if f"{module}.{name}" not in _ARRAY_PARTS:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, and only NumPy arrays are allowed")
        return super().find_class(module, name)


def _unpickle(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        return {os.fsdecode(key): value for key, value in _ArrayUnpickler(file, encoding="latin1").load().items()}

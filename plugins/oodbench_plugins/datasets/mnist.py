"""MNIST and the data sets that copy its idx files."""

import gzip
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from oodbench import DataError, Dataset, Download, Samples
from oodbench_plugins.datasets.published import counted, locate, parsing

_FILES = {
    "train": ("train-images-idx3-ubyte", "train-labels-idx1-ubyte"),
    "test": ("t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"),
}
_COUNTS = {"train": 60_000, "test": 10_000}


class MNIST(Dataset):
    """MNIST's handwritten digits."""

    split: Literal["train", "test"] = "test"

    watches_files = True
    folder: ClassVar[str] = "MNIST"
    address: ClassVar[str] = "https://ossci-datasets.s3.amazonaws.com/mnist"
    checksums: ClassVar[Mapping[str, tuple[str, str]]] = {
        "train": ("f68b3c2dcbeaaa9fbdd348bbdeb94873", "d53e105ee54ea40749a09fcbcd1e9432"),
        "test": ("9fb629c4189551a2d022fa330f9573f3", "ec29112dd5afa0611ce80d1b7f02629c"),
    }

    def load(self, root: Path) -> Samples:
        places = (f"{self.folder}/raw/{name}" for name in _FILES[self.split])
        image_file, label_file = (locate(f"{self.folder} {self.split}", root, [f"{at}.gz", at]) for at in places)
        images, labels = _read_idx(image_file, axes=3), _read_idx(label_file, axes=1)
        if len(images) != len(labels):
            raise DataError(f"{image_file} has {len(images):,} images but {label_file} has {len(labels):,} labels.")
        return counted(Samples.from_images(images, labels, [image_file]), _COUNTS[self.split], image_file)

    def downloads(self) -> Sequence[Download]:
        return [
            Download(f"{self.address}/{name}.gz", f"{self.folder}/raw/{name}.gz", md5)
            for name, md5 in zip(_FILES[self.split], self.checksums[self.split], strict=True)
        ]


class FashionMNIST(MNIST):
    """Fashion-MNIST's ten kinds of clothing."""

    folder = "FashionMNIST"
    address = "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com"
    checksums = {
        "train": ("8d4fb7e6c68d591d4c3dfef9ec88bf0d", "25c81989df183df01b3e8a0aad5dffbe"),
        "test": ("bef4ecab320f06d8554ea6380940ec79", "bb300cfdad3c16e7a12a480ee83cd310"),
    }


class KMNIST(MNIST):
    """Kuzushiji-MNIST's ten cursive Japanese characters."""

    folder = "KMNIST"
    address = "http://codh.rois.ac.jp/kmnist/dataset/kmnist"
    checksums = {
        "train": ("bdb82020997e1d708af4cf47b453dcf7", "e144d726b3acfaa3e44228e80efcd344"),
        "test": ("5c965bf0a639b31b8f53240b1b52f4d7", "7320c461ea6c1c855c0b718fb2a4b134"),
    }


def _read_idx(path: Path, axes: int) -> NDArray[np.uint8]:
    with parsing(path, "an idx file"):
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        if content[:4] != bytes([0, 0, 8, axes]):
            raise ValueError(f"it does not start as an array of bytes with {axes} axes does")
        shape = np.frombuffer(content, ">u4", axes, offset=4)
        return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape)

"""The lists of OpenOOD's benchmarks, read from a data folder as OpenOOD leaves it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from oodbench import Dataset, Download, Samples, Source, mix
from oodbench_plugins.datasets.imglist import listed_images, read_list
from oodbench_plugins.datasets.published import FETCH, google_drive, locate

_LISTS_ID = "1lI1j0_fDDvjIt9JlWAw09X8ks-yrR_H1"
_ARCHIVE_IDS = {
    "cifar10": "1Co32RiiWe16lTaiOU6JMMnyUYS41IlO1",
    "cifar10c": "170DU_ficWWmbh6O2wqELxK9jxRiGhlJH",
    "cifar100": "1PGKheHUsf29leJPPGuXqzLBMwl8qMF8_",
    "imagenet_1k": "1i1ipLDFARR-JZ9argXd2-0a6DXwVhXEj",
    "imagenet_c": "1JeXL9YH4BO8gCJ631c5BHbaSsl-lekHt",
    "imagenet_es": "1ATz11vKmPqyzfEaEDRaPTF9TXiC244sw",
    "imagenet_o": "1S9cFV7fGvJCcka220-pIO9JPZL1p1V8w",
    "imagenet_r": "1EzjMN2gq-bVV7lg-MEAdeuBuz-7jbGYU",
    "imagenet_v2": "1akg2IiE22HcbvTBpwXQoD7tgfPCdkoho",
    "inaturalist": "1zfLfMvoUD0CUlKNnkk7LgxZZBnTBipdj",
    "mnist": "1CCHAGWqA1KJTFFswuF9cbhmB-j98Y1Sb",
    "ninco": "1Z82cmvIB0eghTehxOGP5VTdLt7OD3nk6",
    "openimage_o": "1VUFXnB_z70uHfdgJG2E_pjYOcEgqM7tE",
    "places365": "1Ec-LRSTf6u5vEctKX9vRp9OA6tqnJ0Ay",
    "ssb_hard": "1PzkA-WGG8Z18h0ooL_pDdz9cO-DCIouE",
    "svhn": "1DQfc11HOtB1nEwqS4pWUFp8vtQ3DczvI",
    "texture": "1OSz1m3hHfVWbRdmMwKbUzoU8Hg9UKcam",
    "tin": "1PZ-ixyx52U989IKsMA2OT-24fToTrelC",
}
IMAGENET_REMEDY = (
    "ImageNet needs an account: get ILSVRC2012 from https://image-net.org/download and unpack it there, "
    "with one folder for each WordNet id."
)


class OpenOODList(Dataset):
    """One of OpenOOD's image lists, such as `benchmark: cifar10, name: test_tin`."""

    benchmark: str  # the folder in benchmark_imglist
    name: str  # the list, without .txt
    pad_to: int | None = None  # the model's `resize`, for images that have its `size` already and must stay as they are

    watches_files = True

    def load(self, root: Path) -> Samples:
        what = f"OpenOOD's {self.benchmark}/{self.name}"
        names, labels = read_list(locate(f"The list of {what}", root, [self.list_file]))
        shared = os.path.commonpath([os.path.dirname(f"{self._images}/{name}") for name in (min(names), max(names))])
        locate(f"The {len(names):,} images of {what}", root, [shared], IMAGENET_REMEDY if self._is_gated else FETCH)
        samples = listed_images(root / self._images, names, labels)
        return replace(samples, source=_Padded(samples.source, self.pad_to)) if self.pad_to else samples

    def downloads(self) -> Sequence[Download]:
        if self._is_gated or self._archive not in _ARCHIVE_IDS:
            return [self.list_download]
        folder = f"{self._images}/{self._archive}"
        provides = f"{folder}/val" if self._archive == "imagenet_1k" else folder  # `train` may be there without it
        return [self.list_download, Download(google_drive(_ARCHIVE_IDS[self._archive]), provides, unpack_to=folder)]

    @property
    def list_file(self) -> str:
        return f"benchmark_imglist/{self.benchmark}/{self.name}.txt"

    @property
    def list_download(self) -> Download:
        return Download(google_drive(_LISTS_ID), self.list_file, unpack_to=".")

    @property
    def _archive(self) -> str:
        """The folder, and the archive, with the list's images."""
        subject = self.name.partition("_")[2].replace("imagenet200", "imagenet")
        return {"imagenet": "imagenet_1k", "textures": "texture"}.get(subject, subject)

    @property
    def _images(self) -> str:
        large = self.benchmark.startswith("imagenet") and self._archive != "texture"
        return "images_largescale" if large else "images_classic"

    @property
    def _is_gated(self) -> bool:
        return self.name.startswith("train_imagenet")


@dataclass(frozen=True)
class _Padded(Source):
    """Images in the middle of a black square. Resizing to that square does nothing, and a centre crop restores them."""

    images: Source
    side: int

    def digests(self, rows: NDArray[np.int64]) -> NDArray[np.uint64]:
        return mix(self.images.digests(rows), self.side)

    def read(self, row: int) -> Image.Image:
        image: Image.Image = self.images.read(row)
        left, top = (-round((self.side - length) / 2) for length in image.size)
        return image.crop((left, top, left + self.side, top + self.side))

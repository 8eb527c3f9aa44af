"""Outliers and covariate shifts, made from any image data set."""

from __future__ import annotations

import zlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.random import RandomState  # unlike Generator, its streams are frozen across NumPy's releases
from numpy.typing import NDArray
from PIL import Image, ImageOps
from pydantic import PositiveFloat, PositiveInt
from scipy import ndimage

from oodbench import DataError, Dataset, Samples, Source, mix

Pixels = NDArray[np.float64]  # H×W×C, from 0 to 1

# The optical densities of haematoxylin and eosin in red, green and blue (Ruifrok and Johnston 2001).
HAEMATOXYLIN, EOSIN = (0.65, 0.70, 0.29), (0.07, 0.99, 0.11)


class Distorted(Dataset):
    """Another data set's images, resized, with shuffled tiles, a warp, another stain, blur or noise, or inverted."""

    of: Dataset
    resize: PositiveInt | None = None  # resize the shorter side to this, and keep the central square
    tiles: PositiveInt | None = None  # cut into so many tiles a side, and shuffle them
    warp: PositiveFloat | None = None  # the standard deviation of a smooth displacement, in pixels
    stain: PositiveFloat | None = None  # multiplies the haematoxylin of an H&E image, and divides its eosin
    blur: PositiveFloat | None = None  # the standard deviation of a Gaussian, in pixels
    noise: PositiveFloat | None = None  # its standard deviation, on a scale of 0 to 1
    invert: bool = False  # black becomes white

    watches_files = True

    def validate(self) -> None:
        if not self.strengths:
            raise ValueError(f"Give at least one of: {', '.join(DISTORTIONS)}.")

    @property
    def strengths(self) -> dict[str, float]:
        return {name: float(getattr(self, name)) for name in DISTORTIONS if getattr(self, name)}

    def load(self, root: Path) -> Samples:
        samples = self.of.open(root)
        if samples.bags or samples.source.shapes or samples.source.kind == "texts":
            raise DataError("`distorted` needs single images. For distorted bags, put it in the `of` of `bags`.")
        return replace(samples, source=Distortion(samples.source, self.strengths, self.seed))


@dataclass(frozen=True, eq=False)
class Distortion(Source):
    original: Source
    strengths: dict[str, float]
    seed: int

    kind = "images"

    def digests(self, rows: NDArray[np.int64]) -> NDArray[np.uint64]:
        return mix(self.original.digests(rows), zlib.crc32(repr((self.strengths, self.seed)).encode()))

    def faults(self, rows: NDArray[np.int64]) -> dict[int, str]:
        return self.original.faults(rows)

    def read(self, row: int) -> Image.Image:
        image = np.atleast_3d(np.asarray(original := self.original.read(row)))
        # Seeded by content, as the digest is, so that an image is distorted alike wherever it stands.
        rng, pixels = RandomState([zlib.crc32(image.tobytes()), self.seed % 2**32]), image / 255
        for name, strength in self.strengths.items():
            pixels = DISTORTIONS[name](pixels, strength, rng)
        image = np.rint(pixels.clip(0, 1) * 255).astype(np.uint8)
        distorted = Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)
        distorted.info = original.info
        return distorted


def _resize(pixels: Pixels, strength: float, _rng: RandomState) -> Pixels:
    planes = (Image.fromarray(plane.astype(np.float32)) for plane in np.moveaxis(pixels, 2, 0))
    size = int(strength), int(strength)
    return np.dstack([np.asarray(ImageOps.fit(plane, size, Image.Resampling.BILINEAR), np.float64) for plane in planes])


def _tiles(pixels: Pixels, strength: float, rng: RandomState) -> Pixels:
    """Rows and columns that do not fill a tile stay where they are."""
    count = min(int(strength), *pixels.shape[:2])
    height, width = pixels.shape[0] // count, pixels.shape[1] // count
    places = [np.s_[y * height : (y + 1) * height, x * width : (x + 1) * width] for y, x in np.ndindex(count, count)]
    shuffled = pixels.copy()
    for place, origin in zip(places, rng.permutation(len(places)), strict=True):
        shuffled[place] = pixels[places[origin]]
    return shuffled


def _warp(pixels: Pixels, strength: float, rng: RandomState) -> Pixels:
    shape = pixels.shape[:2]
    field = ndimage.gaussian_filter(rng.randn(2, *shape), min(shape) / 8, axes=(1, 2), mode="wrap")
    places = np.indices(shape) + field * strength / field.std()
    planes = np.moveaxis(pixels, 2, 0)
    return np.dstack([ndimage.map_coordinates(plane, places, order=1, mode="reflect") for plane in planes])


def _stain(pixels: Pixels, strength: float, _rng: RandomState) -> Pixels:
    stains = np.array([HAEMATOXYLIN, EOSIN, np.cross(HAEMATOXYLIN, EOSIN)])
    density = -np.log(np.broadcast_to(pixels, (*pixels.shape[:2], 3)).clip(1 / 255))
    return np.asarray(np.exp(-(density @ np.linalg.inv(stains) * [strength, 1 / strength, 1]) @ stains))


def _blur(pixels: Pixels, strength: float, _rng: RandomState) -> Pixels:
    return np.asarray(ndimage.gaussian_filter(pixels, strength, axes=(0, 1)))


def _noise(pixels: Pixels, strength: float, rng: RandomState) -> Pixels:
    return pixels + rng.normal(0, strength, pixels.shape)


def _invert(pixels: Pixels, _strength: float, _rng: RandomState) -> Pixels:
    return 1 - pixels


# In the order in which they are applied.
DISTORTIONS = {
    "resize": _resize,
    "tiles": _tiles,
    "warp": _warp,
    "stain": _stain,
    "blur": _blur,
    "noise": _noise,
    "invert": _invert,
}

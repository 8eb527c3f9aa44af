"""Images of noise, the simplest outliers."""

from __future__ import annotations

import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.random import RandomState  # unlike Generator, its streams are frozen across NumPy's releases
from numpy.typing import NDArray
from PIL import Image
from pydantic import PositiveFloat, PositiveInt

from oodbench import Dataset, Samples, Source, mix


class Noise(Dataset):
    """Seeded images whose every pixel and channel is drawn on its own, on a scale of 0 to 1."""

    kind: Literal["gaussian", "bernoulli", "uniform"] = "gaussian"
    size: PositiveInt | tuple[PositiveInt, PositiveInt] = 32  # a side, or height and width
    channels: Literal[1, 3] = 3
    count: PositiveInt = 10_000
    mean: float = 0.5  # of Gaussian noise before it is clipped; the share of white in Bernoulli noise
    std: PositiveFloat = 0.5  # of Gaussian noise before it is clipped

    watches_files = True

    def validate(self) -> None:
        if not 0 <= self.mean <= 1:
            raise ValueError("mean must be from 0 to 1.")
        if (self.std != 0.5 and self.kind != "gaussian") or (self.mean != 0.5 and self.kind == "uniform"):
            raise ValueError("Only Gaussian noise takes std, and uniform noise takes no mean.")

    def load(self, root: Path) -> Samples:
        height, width = (self.size, self.size) if isinstance(self.size, int) else self.size
        shape = (height, width) if self.channels == 1 else (height, width, 3)
        source = Draws(self.kind, shape, float(self.mean), float(self.std), self.seed)
        return Samples.from_source(source, np.arange(self.count))


@dataclass(frozen=True, eq=False)
class Draws(Source):
    """Each image is drawn when it is read, from its position and the seed alone."""

    distribution: str
    shape: tuple[int, ...]
    mean: float
    std: float
    seed: int

    kind = "images"

    def digests(self, rows: NDArray[np.int64]) -> NDArray[np.uint64]:
        return mix(mix(rows.astype(np.uint64), 0), zlib.crc32(repr(tuple(vars(self).values())).encode()))

    def read(self, row: int) -> Image.Image:
        rng = RandomState([row, self.seed % 2**32])
        match self.distribution:
            case "gaussian":
                pixels = np.rint(255 * rng.normal(self.mean, self.std, self.shape).clip(0, 1))
            case "bernoulli":
                pixels = 255 * (rng.random_sample(self.shape) < self.mean)
            case _:
                pixels = np.floor(256 * rng.random_sample(self.shape))
        return Image.fromarray(pixels.astype(np.uint8))

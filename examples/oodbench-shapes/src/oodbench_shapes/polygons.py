"""A data set."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from oodbench import Dataset, Samples

SIDE, SMOOTHING, NOISE = 16, 4, 10


class Polygons(Dataset):
    """Regular polygons under noise, slightly turned and moved. A picture's class is its number of corners."""

    corners: list[int]
    count: int = 300

    watches_files = True  # it reads none, so a finished run can be recognised at once

    def validate(self) -> None:
        if min(self.corners, default=0) < 3 or self.count < 1:
            raise ValueError("give a count of 1 or more, and polygons of 3 corners or more")

    def load(self, root: Path) -> Samples:
        rng, labels = np.random.RandomState(self.seed), np.resize(self.corners, self.count)
        return Samples.from_images(np.stack([_draw(int(corners), rng) for corners in labels]), labels)


def _draw(corners: int, rng: np.random.RandomState) -> np.typing.NDArray[np.uint8]:
    side = SIDE * SMOOTHING
    circle = tuple(side * rng.uniform([0.47, 0.47, 0.38], [0.53, 0.53, 0.45]))
    image = Image.new("L", (side, side))
    ImageDraw.Draw(image).regular_polygon(circle, corners, rng.uniform(0, 20), fill=255)
    return np.clip(rng.normal(np.asarray(image.reduce(SMOOTHING)), NOISE), 0, 255).astype(np.uint8)

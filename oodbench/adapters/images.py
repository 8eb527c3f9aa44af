"""From an image to a network's inputs."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch
from PIL import Image
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from oodbench.contract.network import Stage
from oodbench.contract.parameters import Parameters
from oodbench.errors import UserError

Interpolation = Literal["nearest", "bilinear", "bicubic", "lanczos"]
Augmentation = Literal["crop-flip", "rotate-flip"]

# The least room that a random crop gets.
CROP_ROOM = 512 / 480


@dataclass(frozen=True)
class Recipe:
    """A whole preprocessing: resize, crop the centre, normalise. The defaults are the usual ones for photographs."""

    size: int = 224
    resize: int = 256
    squash: bool = False
    interpolation: Interpolation = "bilinear"
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)  # one per channel; a single channel is greyscale
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    augment: Augmentation = "crop-flip"
    crop_rounds_down: bool = False  # where the centre falls between pixels; else it rounds to even
    bgr: bool = False  # blue comes first, in the pixels and in `mean` and `std`

    @property
    def channels(self) -> int:
        return len(self.mean)

    def changed(self, changes: Preprocess | None) -> Recipe:
        """This recipe with the parts that a spec gives."""
        if changes is None:
            return self
        given = {name: value for name, value in changes.params.items() if value is not None}
        size = given.get("size", self.size)
        if given.get("resize", size) < size:
            raise UserError(f"preprocess: resize ({given['resize']}) must be at least size ({size}). Set both.")
        given.setdefault("resize", size if changes.squash else size * self.resize // self.size)
        for name in given.keys() & {"mean", "std"}:
            values = np.ravel(given[name])
            if len(values) not in (1, self.channels):
                raise UserError(f"preprocess: give one {name}, or one for each of the {self.channels} channels.")
            given[name] = tuple(np.resize(values, self.channels).tolist())
        return replace(self, **given)

    def pixels(self, image: Image.Image, rng: np.random.Generator | None = None) -> Tensor:
        """The image as uint8, C×size×size. With `rng`, an augmented view of it."""
        crops = rng if self.augment == "crop-flip" else None
        side = max(self.resize, round(self.size * CROP_ROOM)) if crops else self.resize
        image = self._resized(image.convert("L" if self.channels == 1 else "RGB"), side)
        spare = (image.height - self.size, image.width - self.size)
        top, left = (int(crops.integers(room + 1)) if crops else self._margin(room) for room in spare)
        pixels = np.atleast_3d(np.asarray(image.crop((left, top, left + self.size, top + self.size))))
        if rng and not crops:
            # With the flip below, this draws evenly from all that quarter turns and both flips can give.
            pixels = np.rot90(pixels, int(rng.integers(4)))
        if rng and rng.integers(2):
            pixels = pixels[:, ::-1]
        if self.bgr:
            pixels = pixels[..., ::-1]
        return torch.from_numpy(pixels.transpose(2, 0, 1).copy())

    def _margin(self, spare: int) -> int:
        # A negative margin pads with black, which a few networks expect.
        return int(spare / 2) if self.crop_rounds_down or spare < 0 else round(spare / 2)

    def _resized(self, image: Image.Image, side: int) -> Image.Image:
        width, height = (side if self.squash else side * length // min(image.size) for length in image.size)
        if (width, height) == image.size:
            return image
        return image.resize((width, height), Image.Resampling[self.interpolation.upper()])


class Preprocess(Parameters):
    """Changes to the preprocessing that comes with a model. What is not given stays as it is."""

    size: PositiveInt | None = None  # the side of the square that the network reads
    resize: PositiveInt | None = None  # the shorter side before the crop; by default the model's ratio to `size`
    squash: bool | None = None  # resize both sides alike, by default to `size`, so that nothing is cropped
    interpolation: Interpolation | None = None
    mean: float | tuple[float, ...] | None = None  # on a scale of 0 to 1
    std: PositiveFloat | tuple[PositiveFloat, ...] | None = None
    bgr: bool | None = None  # blue comes first, in the pixels and in `mean` and `std`
    augment: Augmentation | None = None  # how the views for training are made


class ImageStage(Stage):
    """A first stage that reads images, as its recipe says. A subclass adds `shapes` and `forward`."""

    mean: Tensor
    std: Tensor

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.recipe = recipe
        self.register_buffer("mean", torch.tensor(recipe.mean).view(-1, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(recipe.std).view(-1, 1, 1), persistent=False)

    @property
    def input_std(self) -> Tensor:  # type: ignore[override]
        return self.std

    def prepare(self, sample: Image.Image, rng: np.random.Generator | None) -> Tensor:
        return self.recipe.pixels(sample, rng)

    def normalize(self, prepared: Tensor) -> Tensor:
        return (prepared / 255).sub_(self.mean).div_(self.std)

    def extra_repr(self) -> str:
        return repr(self.recipe)

"""What the transform of torch data has divided the pixels by."""

from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor

FEWEST_LEVELS = 100


def pixel_std(dataset: Any, examples: Iterable[Tensor]) -> list[float] | None:
    """For each channel, from a normalising transform or else from the steps of 8-bit values. None if neither shows."""
    for part in _parts(dataset):
        if type(part).__name__ == "Normalize" and hasattr(part, "std"):
            return torch.as_tensor(part.std).flatten().tolist()
    images = [image.flatten(1) for image in examples if image.ndim == 3 and len(image) in (1, 3)]
    stds = []
    for channel in torch.cat(images, 1).double() if images else ():
        gaps = channel.unique().diff()
        if not FEWEST_LEVELS <= len(gaps) < 256 or (gaps / gaps.min() - (gaps / gaps.min()).round()).abs().max() > 0.01:
            return None
        stds.append(float(f"{1 / (255 * gaps.min()):.3g}"))
    return stds or None


def _parts(value: Any) -> Iterator[Any]:
    """A data set, those that it wraps, and their transforms."""
    yield value
    transforms = getattr(value, "transforms", None)
    inner = [getattr(value, "dataset", None), getattr(value, "transform", None)]
    for part in inner + (transforms if isinstance(transforms, list) else [transforms]):
        if part is not None:
            yield from _parts(part)

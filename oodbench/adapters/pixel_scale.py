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
    yield value
    inner = [getattr(value, name, None) for name in ("dataset", "transform", "transforms")]
    for part in (part for each in inner for part in (each if isinstance(each, list) and each is inner[2] else [each])):
        yield from () if part is None or isinstance(part, list) else _parts(part)

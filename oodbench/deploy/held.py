"""From what a Python program holds, such as an array or a data frame, to samples."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from oodbench.data.depth import Scale, kind_of, usual_range
from oodbench.data.images import plain_image
from oodbench.data.samples import Samples
from oodbench.errors import DataError


def from_picture(image: Image.Image, scale: Scale | None) -> Samples:
    """`scale` is the detector's. Where that does not cover a deep image, the image is a set of its own."""

    def scale_of(values: NDArray[Any]) -> Scale:
        kind = kind_of(values)
        if scale is None or kind in scale.ranges or not values.any():
            return scale or Scale({})
        if found := usual_range(kind, values.min(), np.array([values.max()], np.float64)):
            return Scale({kind: found})
        raise ValueError(f"its values run from {values.min()} to {values.max()}. Give the detector a `pixel_range`")

    try:
        return Samples.from_images(np.asarray(plain_image(image, scale_of))[None])
    except ValueError as error:
        raise DataError(f"The image cannot be read: {error}.") from error


def from_pixels(pixels: NDArray[Any], usual: tuple[int, ...] | None) -> Samples:
    """One image or a stack, with the channels last or first. `usual` is the shape of an ID image."""
    if pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] <= 4):
        pixels = pixels[None]
    elif pixels.ndim == 3 and len(pixels) == 3 and not _three_greys(pixels, usual):
        pixels = pixels.transpose(1, 2, 0)[None]
    elif pixels.ndim == 4 and pixels.shape[1] in (1, 3) and pixels.shape[3] > 4:
        pixels = pixels.transpose(0, 2, 3, 1)
    return Samples.from_images(pixels)


def _three_greys(pixels: NDArray[Any], usual: tuple[int, ...] | None) -> bool:
    if usual is None or usual[2:] == (3,):
        return False
    if pixels.shape[1:] == usual and (pixels != pixels[0]).any():
        return True
    raise DataError(
        f"An array of {'×'.join(map(str, pixels.shape))} may be one colour image or three grey ones. "
        "Give one as H×W×3, or three as a list."
    )


def from_numbers(item: Any, columns: Sequence[str]) -> Samples:
    """`columns` are the names of the features, if they have any. A data frame or a dict is then read by them."""
    named = isinstance(item, Mapping) or hasattr(item, "columns")
    if named and columns and not (isinstance(item, Mapping) and "features" in item and "features" not in columns):
        item = _by_name({str(name).casefold(): item[name] for name in item}, columns)
    outputs = item if isinstance(item, Mapping) else {"features": item}
    return Samples.from_outputs({name: np.atleast_2d(as_array(rows)) for name, rows in outputs.items()})


def _by_name(table: Mapping[str, Any], columns: Sequence[str]) -> NDArray[Any]:
    if absent := [name for name in columns if name.casefold() not in table]:
        raise DataError(f"The detector reads the column '{absent[0]}', which is not there.")
    try:
        return np.column_stack([np.array(np.atleast_1d(table[name.casefold()]).tolist(), float) for name in columns])
    except (TypeError, ValueError) as error:
        raise DataError(f"The columns must be numbers, and equally many ({error}).") from error


def as_array(item: Any) -> NDArray[Any]:
    array = np.asarray(item.detach().cpu() if isinstance(item, Tensor) else item)
    if array.dtype.kind not in "fiu" or not array.ndim:
        raise DataError(f"A {type(item).__name__} is neither a path, a PIL image nor an array of numbers.")
    return array

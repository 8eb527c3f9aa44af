"""The files of heads that start from `features`."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from oodbench import DataError
from oodbench_plugins.models.checkpoints import require

# What NumPy raises on a file that is not a whole .npz or .npy.
UNREADABLE = (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error)


class ArrayFile:
    """An .npz file whose array `main` has a row per class, or an .npy file with that array alone."""

    def __init__(self, path: Path, main: str) -> None:
        require(path, f"The file with the head's {main}")
        self.path, self.main = path, main
        try:
            with path.open("rb") as file:
                content = np.load(file)
                self.arrays: dict[str, NDArray[Any]] = (
                    {main: content} if isinstance(content, np.ndarray) else dict(content)
                )
        except UNREADABLE as error:
            raise DataError(f"{path} cannot be read as arrays. Write it with numpy.savez(path, {main}=...).") from error

    def numbers(self, name: str) -> Tensor:
        if name not in self.arrays or self.arrays[name].dtype.kind not in "fiu":
            held = ", ".join(self.arrays) or "nothing"
            raise DataError(f"{self.path} has no array of numbers named '{name}'. It holds: {held}.")
        values = torch.from_numpy(np.array(self.arrays[name], np.float32, order="C"))
        if not values.isfinite().all():
            raise DataError(f"{self.path}: '{name}' holds NaN or an infinity. Export it again.")
        return values

    def matrix(self, width: int) -> Tensor:
        values = self.numbers(self.main)
        if values.shape[1:] != (width,):
            turned = values.ndim == 2 and len(values) == width
            raise DataError(
                f"{self.path}: '{self.main}' is {'×'.join(map(str, values.shape))}, but the features are {width} wide, "
                f"so it must be classes×{width}. {'Transpose it.' if turned else 'Take both from the same network.'}"
            )
        return values

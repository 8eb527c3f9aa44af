"""What the models that start from `features` share."""

import zipfile
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from oodbench import DataError, Task, UserError
from oodbench_plugins.models.checkpoints import require


def feature_width(task: Task, remedy: str = "Give it a `backbone`, or data sets of the kind `features`.") -> int:
    if len(task.shapes.get("features", ())) != 1:
        raise UserError(f"This model reads one vector of features per sample, and gets none. {remedy}")
    return task.shapes["features"][0]


def read_arrays(path: Path, matrix: str, width: int) -> dict[str, Tensor]:
    """The numbers in an .npz file, as float32. `matrix` is one that must be there, with a row of `width` per class.

    An .npy file is that matrix alone.
    """
    require(path, f"The file with the head's {matrix}")
    try:
        with path.open("rb") as file:
            content = np.load(file)
            arrays = {matrix: content} if isinstance(content, np.ndarray) else dict(content)
    except (OSError, EOFError, ValueError, zipfile.BadZipFile) as error:
        raise DataError(f"{path} cannot be read as arrays. Write it with numpy.savez(path, {matrix}=...).") from error
    numbers = {name: array for name, array in arrays.items() if array.dtype.kind in "fiu"}
    tensors = {name: torch.from_numpy(np.array(array, np.float32, order="C")) for name, array in numbers.items()}
    if matrix not in tensors:
        raise DataError(f"{path} has no array of numbers named '{matrix}'. It holds: {', '.join(arrays) or 'nothing'}.")
    if (shape := tensors[matrix].shape)[1:] != (width,):
        step = "Transpose it." if shape[:1] == (width,) and len(shape) == 2 else "Take both from the same network."
        raise DataError(
            f"{path}: '{matrix}' is {'×'.join(map(str, shape))}, but the features are {width} wide, "
            f"so it must be classes×{width}. {step}"
        )
    for name, tensor in tensors.items():
        if not tensor.isfinite().all():
            raise DataError(f"{path}: '{name}' holds NaN or an infinity. Export it again.")
    return tensors

"""One slide's patch features, as CLAM and TRIDENT write them. They stay on disk until they are read."""

from __future__ import annotations

import pickle
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch
from numpy.typing import NDArray

from oodbench import DataError

SUFFIXES = (".h5", ".pt", ".npy")  # in order of preference: only .h5 has coordinates
ENCODER_FOLDER = "features_"  # TRIDENT's, followed by the encoder's name
SPARSE = 16  # below one row in so many, picking rows from HDF5 is quicker than reading their whole range

# TRIDENT's .pt files hold a NumPy array. This is all that the pickle of one refers to, under NumPy 1 or 2.
_ARRAY_PARTS: list[Any] = [
    np.ndarray,
    np.dtype,
    *(type(np.dtype(kind)) for kind in (np.float16, np.float32, np.float64)),
    *((np.empty(0).__reduce__()[0], f"numpy.{core}.multiarray._reconstruct") for core in ("core", "_core")),
]


class SlideFile:
    """Sliced like the N×D array that it holds."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open() as stored:
            if "features" not in stored:
                raise DataError(f"{path} has no 'features', only: {', '.join(stored)}. Use the encoder's output files.")
            features = stored["features"]
            self.shape, kind = tuple(features.shape), features.dtype.kind
            self.coords: NDArray[Any] | None = np.asarray(stored["coords"]) if "coords" in stored else None
            named = getattr(features, "attrs", {}).get("encoder")
        folder = path.absolute().parent.name
        by_folder = folder.removeprefix(ENCODER_FOLDER) if folder.startswith(ENCODER_FOLDER) else ""
        self.encoder = named.decode() if isinstance(named, bytes) else str(named or by_folder)

        if 0 in self.shape:
            raise DataError(f"{path} is an empty slide, with no patches. Leave it out, or extract it again.")
        if len(self.shape) != 2 or kind not in "fiu":
            raise DataError(f"{path} must hold a row of numbers for each patch, but its shape is {self.shape}.")
        if self.coords is not None and self.coords.shape[:1] != self.shape[:1]:
            raise DataError(
                f"{path} has {len(self):,} patches but coords of shape {self.coords.shape}. Extract it again."
            )

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getitem__(self, rows: slice | NDArray[np.int64]) -> NDArray[np.float32]:
        with self._open() as stored:
            features = stored["features"]
            if isinstance(rows, slice) or isinstance(features, np.ndarray):
                return np.asarray(features[rows], np.float32)
            first, last = rows.min(), rows.max()
            if len(rows) * SPARSE > last - first:
                return np.asarray(features[first : last + 1][rows - first], np.float32)
            rising, positions = np.unique(rows, return_inverse=True)
            return np.asarray(features[rising][positions], np.float32)

    @contextmanager
    def _open(self) -> Iterator[Mapping[str, Any]]:
        try:
            match self.path.suffix.lower():
                case ".h5":
                    with h5py.File(self.path, locking=False) as file:  # many cluster file systems have no locks
                        yield file
                case ".pt":
                    yield {"features": _torch_array(self)}
                case ".npy":
                    yield {"features": np.lib.format.open_memmap(self.path, mode="r")}
                case _:
                    raise DataError(f"{self.path} is no file of slide features. Give one of: {', '.join(SUFFIXES)}.")
        except pickle.UnpicklingError as error:
            raise DataError(
                f"{self.path} is damaged, or holds Python objects, which are not loaded because they can run code. "
                "Save the features alone: torch.save(features, path)."
            ) from error
        except (OSError, EOFError, RuntimeError, ValueError, LookupError) as error:
            raise DataError(f"{self.path} cannot be read ({error}). Copy or extract it again.") from error


@lru_cache(maxsize=1)  # a pickled array cannot be read in part, and one slide is read many times in a row
def _torch_array(slide: SlideFile) -> NDArray[Any]:
    with torch.serialization.safe_globals(_ARRAY_PARTS):
        content = torch.load(slide.path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(slide.path))
    if isinstance(content, torch.Tensor):
        return (content.float() if content.dtype == torch.bfloat16 else content).detach().numpy()
    if not isinstance(content, np.ndarray):
        raise DataError(f"{slide.path} holds a {type(content).__name__}. Save the features alone, as one tensor.")
    return content

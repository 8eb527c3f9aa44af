"""One slide's patch features, as CLAM and TRIDENT write them. They stay on disk until they are read."""

from __future__ import annotations

import pickle
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NoReturn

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
    *(type(np.dtype(kind)) for kind in (np.float16, np.float32, np.float64, np.int32, np.int64)),
    *((np.empty(0).__reduce__()[0], f"numpy.{core}.multiarray._reconstruct") for core in ("core", "_core")),
]


class NoFeatures(DataError):
    """Such as the file of coordinates that patching a slide writes."""

    def __init__(self, message: str, coords: NDArray[Any] | None = None) -> None:
        super().__init__(message)
        self.coords = coords


def open_slide(paths: Sequence[Path]) -> SlideFile | DataError:
    """The first of a slide's files that has features, with the coordinates of one that has only those."""
    try:
        slide = _first_with_features(paths)
        if slide.coords is None:
            slide.locate(_coordinates([path for path in paths if path != slide.path]))
    except DataError as error:
        return error
    return slide


def _first_with_features(paths: Sequence[Path]) -> SlideFile:
    for path in paths[:-1]:
        with suppress(NoFeatures):
            return SlideFile(path)
    return SlideFile(paths[-1])


def _coordinates(paths: Sequence[Path]) -> NDArray[Any] | None:
    try:
        return next((SlideFile(path).coords for path in paths if path.suffix.lower() == ".h5"), None)
    except NoFeatures as error:
        return error.coords


class BrokenSlide:
    """Holds a slide's place and fails when it is read, so that a run can list all such slides, or do without them."""

    coords, encoder = None, ""

    def __init__(self, fault: DataError, width: int) -> None:
        self.fault, self.shape = fault, (1, width)

    def __len__(self) -> int:
        return 1

    def __getitem__(self, rows: object) -> NoReturn:
        raise self.fault


class SlideFile:
    """Sliced like the N×D array that it holds. Axes of length 1 do not count, and a single vector is one patch."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open() as stored:
            coords = np.asarray(stored["coords"]) if "coords" in stored else None
            if "features" not in stored:
                raise NoFeatures(
                    f"{path} has no 'features', only: {', '.join(stored)}. Use the encoder's output files.", coords
                )
            features = stored["features"]
            shape, kind = tuple(features.shape), features.dtype.kind
            named = getattr(features, "attrs", {}).get("encoder")
        folder = path.absolute().parent.name
        by_folder = folder.removeprefix(ENCODER_FOLDER) if folder.startswith(ENCODER_FOLDER) else ""
        self.encoder = named.decode() if isinstance(named, bytes) else str(named or by_folder)

        if 0 in shape:
            raise DataError(f"{path} is an empty slide, with no patches. Leave it out, or extract it again.")
        axes = [axis for axis, length in enumerate(shape) if length > 1 or len(shape) == 2]
        if len(axes) not in (1, 2) or kind not in "fiu":
            raise DataError(f"{path} must hold a row of numbers for each patch, but its shape is {shape}.")
        self._patch_axis = axes[0] if len(axes) == 2 else None
        self.shape = (shape[axes[0]] if len(axes) == 2 else 1, shape[axes[-1]])
        self.locate(coords)

    def locate(self, coords: NDArray[Any] | None) -> None:
        self.coords = coords
        if coords is None or (coords.ndim in (1, 2) and len(coords) == len(self)):
            return
        self.coords = np.atleast_2d(coords.squeeze())
        if self.coords.shape[:-1] != (len(self),):
            raise DataError(
                f"{self.path} has {len(self):,} patches but coords of shape {coords.shape}. Extract it again."
            )

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getitem__(self, rows: slice | NDArray[np.int64]) -> NDArray[np.float32]:
        with self._open() as stored:
            features = stored["features"]
            if isinstance(rows, slice) or isinstance(features, np.ndarray):
                return self._rows(features, rows)
            first, last = rows.min(), rows.max()
            if len(rows) * SPARSE > last - first:
                return np.asarray(self._rows(features, slice(first, last + 1))[rows - first], np.float32)
            rising, positions = np.unique(rows, return_inverse=True)
            return self._rows(features, rising)[positions]

    def _rows(self, features: Any, rows: slice | NDArray[np.int64]) -> NDArray[np.float32]:
        if self._patch_axis is None:
            return np.asarray(features, np.float32).reshape(self.shape)[rows]
        return np.asarray(features[(*[0] * self._patch_axis, rows)], np.float32).reshape(-1, self.shape[1])

    @contextmanager
    def _open(self) -> Iterator[Mapping[str, Any]]:
        try:
            match self.path.suffix.lower():
                case ".h5":
                    with h5py.File(self.path, locking=False) as file:  # many cluster file systems have no locks
                        yield file
                case ".pt":
                    yield _torch_arrays(self)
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
def _torch_arrays(slide: SlideFile) -> dict[str, Any]:
    with torch.serialization.safe_globals(_ARRAY_PARTS):
        content = torch.load(slide.path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(slide.path))
    named = content if isinstance(content, dict) else {"features": content}
    return {
        str(name): _array(value, slide) if name in ("features", "coords") else None for name, value in named.items()
    }


def _array(content: Any, slide: SlideFile) -> NDArray[Any]:
    if isinstance(content, torch.Tensor):
        return (content.float() if content.dtype == torch.bfloat16 else content).detach().numpy()
    if not isinstance(content, np.ndarray):
        raise DataError(f"{slide.path} holds a {type(content).__name__}. Save the features alone, as one tensor.")
    return content

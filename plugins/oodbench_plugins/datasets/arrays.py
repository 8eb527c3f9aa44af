"""Images, or a network's outputs, that are stored as NumPy arrays."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from oodbench import DataError, Dataset, MissingError, Samples


class ImageArrays(Dataset):
    """An .npz file with `images` (uint8) and optional `labels`, or a folder with the same as .npy."""

    path: Path

    watches_files = True

    def load(self, root: Path) -> Samples:
        arrays, origin = _read_arrays(self.path, "images", ["labels"])
        with _naming(self.path):
            return Samples.from_images(arrays["images"], _labels(arrays), origin)


class Features(Dataset):
    """An .npz file with `features` (N×D) and optional `labels` and `logits`, or a folder with the same as .npy."""

    path: Path

    watches_files = True

    def load(self, root: Path) -> Samples:
        arrays, origin = _read_arrays(self.path, "features", ["logits", "labels"])
        outputs = {name: array for name, array in arrays.items() if name != "labels"}
        with _naming(self.path):
            for name, array in outputs.items():
                if array.ndim != 2 or array.dtype.kind not in "fiu":
                    raise DataError(f"'{name}' must be N×D numbers, but it is {array.dtype} of shape {array.shape}.")
            return Samples.from_outputs(outputs, _labels(arrays), origin)


def _read_arrays(path: Path, required: str, optional: Sequence[str]) -> tuple[dict[str, NDArray[Any]], list[Path]]:
    """The arrays by name, and the files that hold them. Those in .npy files stay on disk."""
    if not path.exists():
        raise MissingError(f"A file of {required}", path, "Correct `path`, which starts at the spec's folder.")
    wanted = [required, *optional]
    try:
        if path.is_dir() or path.suffix == ".npy":
            files = {file.stem: file for file in path.glob("*.npy")} if path.is_dir() else {required: path}
            stored, origin = sorted(files), [files[name] for name in wanted if name in files]
            arrays = {name: np.load(files[name], mmap_mode="r") for name in wanted if name in files}
        else:
            with np.lib.npyio.NpzFile(path.open("rb"), own_fid=True) as archive:
                stored, origin = archive.files, [path]
                arrays = {name: archive[name] for name in wanted if name in archive}
    except (OSError, ValueError, EOFError, BadZipFile, zlib.error) as error:
        raise DataError(
            f"{path} cannot be read as arrays ({error}). Save plain numbers or text with numpy.savez."
        ) from error
    if required not in arrays:
        raise DataError(f"{path} has no array named '{required}'. It holds: {', '.join(stored) or 'none'}.")
    if not arrays[required].ndim or not arrays[required].size:
        raise DataError(f"{path} is empty: '{required}' has the shape {arrays[required].shape}.")
    return arrays, origin


def _labels(arrays: dict[str, NDArray[Any]]) -> NDArray[Any] | None:
    labels = arrays.get("labels")
    return labels.ravel() if labels is not None and labels.shape[1:] in ((), (1,)) else labels


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Put the file in front of a complaint about its content."""
    try:
        yield
    except DataError as error:
        if str(error).startswith(str(path)):
            raise
        raise DataError(f"{path}: {error}") from error

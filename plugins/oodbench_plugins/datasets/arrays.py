"""Images, or a network's outputs, that are stored as NumPy arrays."""

import re
import warnings
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from oodbench import DataError, Dataset, MissingError, Samples

_OTHER_NAMES = {
    "labels": (
        r"((train|val|test|id|true|gt|class)_)?(labels?|targets?|ys?)(_(train|val|test|true|ids?|list))?"
        r"|gt|class(_ids?)?|lbls?"
    ),
    "logits": r"((train|val|test|id)_)?logits?(_list)?",
}


class ImageArrays(Dataset):
    """An .npz file with `images` (uint8) and optional `labels`, or a folder with the same as .npy."""

    path: Path
    labels: str | None = None  # the name of their array, if it is no usual one

    watches_files = True

    def load(self, root: Path) -> Samples:
        arrays, origin = _read_arrays(self.path, "images", {"labels": self.labels})
        with _naming(self.path):
            return Samples.from_images(arrays["images"], arrays.get("labels"), origin)


class Features(Dataset):
    """An .npz file with `features` (N×D) and optional `labels` and `logits`, or a folder with the same as .npy."""

    path: Path
    labels: str | None = None  # the name of their array, if it is no usual one

    watches_files = True

    def load(self, root: Path) -> Samples:
        arrays, origin = _read_arrays(self.path, "features", {"logits": None, "labels": self.labels})
        outputs = {name: array for name, array in arrays.items() if name != "labels"}
        with _naming(self.path):
            for name, array in outputs.items():
                if array.ndim != 2 or array.dtype.kind not in "fiu":
                    raise DataError(f"'{name}' must be N×D numbers, but it is {array.dtype} of shape {array.shape}.")
            return Samples.from_outputs(outputs, arrays.get("labels"), origin)


def _read_arrays(
    path: Path, required: str, optional: Mapping[str, str | None]
) -> tuple[dict[str, NDArray[Any]], list[Path]]:
    """The arrays by role, and the files that hold them. Those in .npy files stay on disk.

    `optional` has the other roles, with the names that the spec gives their arrays.
    """
    if not path.exists():
        raise MissingError(f"A file of {required}", path, "Correct `path`, which starts at the spec's folder.")
    try:
        if path.is_dir() or path.suffix == ".npy":
            files = {file.stem: file for file in sorted(path.glob("[!.]*.npy"))} if path.is_dir() else {required: path}
            names = _names(path, list(files), required, optional)
            origin = [files[name] for name in names.values()]
            arrays = {role: np.load(files[name], mmap_mode="r") for role, name in names.items()}
        else:
            with np.lib.npyio.NpzFile(path.open("rb"), own_fid=True) as archive:
                names, origin = _names(path, archive.files, required, optional), [path]
                arrays = {role: archive[name] for role, name in names.items()}
    except (OSError, ValueError, EOFError, BadZipFile, zlib.error) as error:
        raise DataError(
            f"{path} cannot be read as arrays ({error}). Save plain numbers or text with numpy.savez."
        ) from error
    if not arrays[required].ndim or not arrays[required].size:
        raise DataError(f"{path} is empty: '{required}' has the shape {arrays[required].shape}.")
    if "labels" in arrays and not arrays["labels"].ndim:
        raise DataError(f"{path}: '{names['labels']}' is a single value. Give a label for each sample.")
    return arrays, origin


def _names(path: Path, stored: Sequence[str], required: str, optional: Mapping[str, str | None]) -> dict[str, str]:
    """The name of each role's array. Whatever else is stored is named in a warning."""
    names = {required: required}
    for role, given in optional.items():
        exact = [given] if given else [role] if role in stored else []
        found = exact or [name for name in stored if re.fullmatch(_OTHER_NAMES[role], name, re.I)]
        if len(found) > 1:
            step = f"Choose with `labels: {found[0]}`." if role == "labels" else f"Name the right one '{role}'."
            raise DataError(f"{path}: both '{found[0]}' and '{found[1]}' may be the {role}. {step}")
        if found:
            names[role] = found[0]
    for name in names.values():
        if name not in stored:
            raise DataError(f"{path} has no array named '{name}'. It holds: {', '.join(stored) or 'none'}.")
    if unread := [name for name in stored if name not in names.values()]:
        step = "" if "labels" in names else " If one has the labels, give its name as `labels`."
        warnings.warn(f"These arrays of {path.name} are not read: {', '.join(unread)}.{step}", stacklevel=1)
    return names


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Put the file in front of a complaint about its content."""
    try:
        yield
    except DataError as error:
        if str(error).startswith(str(path)):
            raise
        raise DataError(f"{path}: {error}") from error

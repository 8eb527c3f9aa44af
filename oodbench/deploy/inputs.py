"""From whatever is handed to a detector, to samples."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any, cast

import numpy as np
from PIL import Image
from torch import Tensor

from oodbench.contract.plugins import Dataset
from oodbench.data.images import plain_image
from oodbench.data.samples import Samples
from oodbench.data.sources import in_words
from oodbench.deploy.integrity import InputFormat
from oodbench.errors import DataError, UserError
from oodbench.spec.registry import Registry

ARRAY_SUFFIXES = (".npz", ".npy")


@dataclass(frozen=True)
class Unreadable:
    name: str
    reason: str


@dataclass(frozen=True)
class Reader:
    """Files are read by the rules of the data sets that a spec would use for them."""

    form: InputFormat
    registry: Registry
    own: Dataset | None  # the calibration set's plugin, if it opens loose files

    def read(self, items: Iterable[Any]) -> Iterator[Samples | Unreadable]:
        """In the order given. Neighbouring images and rows are joined, so that they share batches."""
        pieces = (self._attempt(item, f"#{place}") for place, item in enumerate(self._flatten(items)))
        for joins, group in groupby(pieces, key=lambda piece: isinstance(piece, Samples) and not piece.bags):
            run = list(group)
            yield from [Samples.join(cast(list[Samples], run))] if joins else run

    def _flatten(self, items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            if isinstance(item, list | tuple | Iterator):
                yield from self._flatten(item)
            elif isinstance(item, str | os.PathLike):
                path = Path(os.path.expanduser(item))
                yield from [file for file in sorted(path.glob("[!.]*")) if self._is_own(file)] or [path]
            else:
                yield item

    def _is_own(self, path: Path) -> bool:
        return self.own is not None and path.name.lower().endswith(tuple(self.own.file_suffixes))

    def _attempt(self, item: Any, place: str) -> Samples | Unreadable:
        name = os.fspath(item) if isinstance(item, Path) else place
        try:
            if isinstance(item, Samples):
                return self._fitting(item, name)
            return self._fitting(self._from_path(item) if isinstance(item, Path) else self._held(item, name), name)
        except (UserError, OSError) as error:
            return Unreadable(name, str(error))

    def _from_path(self, path: Path) -> Samples:
        if not path.exists():
            raise DataError(f"There is no file or folder at {path}.")
        if self.own and self._is_own(path):
            return self.own.open_files([path])
        if self.own and self.form.shapes:
            raise DataError(
                f"{path} is not, and does not hold, a file that ends in {', '.join(self.own.file_suffixes)}."
            )
        if self.form.shapes or path.suffix.lower() in ARRAY_SUFFIXES:
            return _named(self._open("outputs" if self.form.shapes else "pixels", path), os.fspath(path))
        if not path.is_dir():
            return Samples.from_files([path], ids=[os.fspath(path)])
        samples = self._open("directories", path)
        # The folder's own ids leave out wrappers such as `images/`, and these must lead back to the files.
        return replace(samples, ids=np.array(getattr(samples.source, "paths", samples.ids), object))

    def _open(self, content: str, path: Path) -> Samples:
        return self.registry.find("readers", content).load()(path=path).open(path)  # type: ignore[no-any-return]

    def _held(self, item: Any, name: str) -> Samples:
        if isinstance(item, Image.Image):
            return _named(Samples.from_images(np.asarray(plain_image(item))[None]), name)
        if self.form.shapes:
            outputs = item if isinstance(item, Mapping) else {"features": item}
            return _named(
                Samples.from_outputs({key: np.atleast_2d(_array(rows)) for key, rows in outputs.items()}), name
            )
        pixels = _array(item)
        alone = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] <= 4)
        return _named(Samples.from_images(pixels[None] if alone else pixels), name)

    def _fitting(self, samples: Samples, name: str) -> Samples:
        shapes = dict(samples.instances.source.shapes)
        if not len(samples):
            raise DataError(f"{name} is empty.")
        if shapes != self.form.shapes or (samples.bags and not self.form.bags):
            wanted = in_words(self.form.shapes, "images", self.form.bags)
            raise DataError(f"{name} holds {samples.content}, and the detector reads {wanted}.")
        if self.form.bags and not samples.bags:
            return Samples.from_bags(samples, [len(samples)], ids=[name])
        return samples


def _array(item: Any) -> np.typing.NDArray[Any]:
    array = np.asarray(item.detach().cpu() if isinstance(item, Tensor) else item)
    if array.dtype.kind not in "fiu" or not array.ndim:
        raise DataError(f"A {type(item).__name__} is neither a path, a PIL image nor an array of numbers.")
    return array


def _named(samples: Samples, name: str) -> Samples:
    ids = [name] if len(samples) == 1 else [f"{name}[{row}]" for row in range(len(samples))]
    return replace(samples, ids=np.array(ids, object))

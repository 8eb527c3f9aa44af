"""From whatever is handed to a detector, to samples."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any, cast

import numpy as np
from PIL import Image

from oodbench.contract.plugins import Dataset
from oodbench.data.depth import Scale
from oodbench.data.image_files import ImageFiles
from oodbench.data.samples import Samples
from oodbench.data.sources import Pixels, in_words
from oodbench.deploy import held
from oodbench.deploy.integrity import InputFormat
from oodbench.engine.screening import sources_of
from oodbench.errors import DataError, UserError
from oodbench.spec.registry import Registry

ARRAY_SUFFIXES = (".npz", ".npy")
TABLE_SUFFIXES = (".csv", ".tsv")
TEXT_SUFFIX = ".txt"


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
    scale: Scale | None  # of deep images; without one, each file has the range of its type

    def read(self, items: Iterable[Any]) -> Iterator[Samples | Unreadable]:
        """In the order given. Neighbouring images and rows are joined, so that they share batches."""
        pieces = self._pieces(items)
        for joins, group in groupby(pieces, key=lambda piece: isinstance(piece, Samples) and not piece.bags):
            run = list(group)
            yield from [Samples.join(cast(list[Samples], run))] if joins else run

    def _pieces(self, items: Iterable[Any]) -> Iterator[Samples | Unreadable]:
        """Image files in a row are one set, and so share a scale, as they would in a folder."""
        for pictures, group in groupby(enumerate(self._flatten(items)), key=lambda pair: self._is_picture(pair[1])):
            if pictures:
                paths = [os.fspath(path) for _, path in group]
                yield self._fitting(Samples.from_files(paths, ids=paths), paths[0])
            else:
                yield from (self._attempt(item, f"#{place}") for place, item in group)

    def _flatten(self, items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            if isinstance(item, list | tuple | Iterator) or (self.form.texts and getattr(item, "ndim", 0) == 1):
                yield from self._flatten(item)
            # To a detector of texts, a string is a text, whatever file may have that name.
            elif isinstance(item, os.PathLike) or (isinstance(item, str) and not self.form.texts):
                path = Path(os.path.expanduser(item))
                yield from [file for file in sorted(path.glob("[!.]*")) if self._is_listed(file)] or [path]
            else:
                yield item

    def _is_own(self, path: Path) -> bool:
        return self.own is not None and path.name.lower().endswith(tuple(self.own.file_suffixes))

    def _is_listed(self, path: Path) -> bool:
        """Whether a folder stands for this file. A table among images only describes them."""
        if self.form.pixels and path.suffix.lower() in TABLE_SUFFIXES:
            return False
        return self._is_own(path) or (self.form.texts and path.suffix.lower() == TEXT_SUFFIX)

    def _is_picture(self, item: Any) -> bool:
        single = self.form.pixels and not self.form.bags and isinstance(item, Path) and os.path.isfile(item)
        return bool(single) and not self._is_own(item) and item.suffix.lower() not in ARRAY_SUFFIXES

    def _attempt(self, item: Any, place: str) -> Samples | Unreadable:
        name = os.fspath(item) if isinstance(item, Path) else place
        try:
            if isinstance(item, Samples):
                return self._fitting(item, name)
            samples = self._from_path(item) if isinstance(item, Path) else _named(self._held(item), name)
            return self._fitting(samples, name)
        except (UserError, OSError) as error:
            return Unreadable(name, str(error))

    def _from_path(self, path: Path) -> Samples:
        if not path.exists():
            raise DataError(f"There is no file or folder at {path}.")
        if self.own and self._is_own(path):
            return self.own.open_files([path])
        if self.form.texts and path.suffix.lower() == TEXT_SUFFIX:
            return _lines(path)
        is_arrays = path.suffix.lower() in ARRAY_SUFFIXES
        if self.form.texts or (self.own and self.form.shapes and (self.form.bags or not is_arrays)):
            suffixes = [*[TEXT_SUFFIX] * self.form.texts, *(self.own.file_suffixes if self.own else ())]
            raise DataError(f"{path} is not, and does not hold, a file that ends in {', '.join(suffixes)}.")
        if self.form.shapes or is_arrays:
            samples = self._open("outputs" if self.form.shapes else "pixels", path)
            # An .npz file says that it holds images. A bare array may be one, with its channels first.
            if path.suffix.lower() == ".npy" and isinstance(samples.source, Pixels):
                samples = held.from_pixels(samples.source.arrays["images"], self.form.pixels)
            return _named(samples, os.fspath(path))
        if not path.is_dir():
            return Samples.from_files([path], ids=[os.fspath(path)])
        samples = self._open("directories", path)
        # The folder's own ids leave out wrappers such as `images/`, and these must lead back to the files.
        return replace(samples, ids=np.array(getattr(samples.source, "paths", samples.ids), object))

    def _open(self, content: str, path: Path) -> Samples:
        return self.registry.find("readers", content).load()(path=path).open(path)  # type: ignore[no-any-return]

    def _held(self, item: Any) -> Samples:
        if isinstance(item, Image.Image):
            return held.from_picture(item, self.scale)
        if self.form.texts:
            if not isinstance(item, str):
                raise DataError(
                    f"A {type(item).__name__} is neither a string nor a Path, and the detector reads texts."
                )
            return Samples.from_texts([item])
        if self.form.shapes:
            return held.from_numbers(item, getattr(self.own, "feature_names", ()))
        return held.from_pixels(held.as_array(item), self.form.pixels)

    def _fitting(self, samples: Samples, name: str) -> Samples:
        source, kind = samples.instances.source, "texts" if self.form.texts else "images"
        if not len(samples):
            raise DataError(f"{name} is empty.")
        if (
            dict(source.shapes) != self.form.shapes
            or source.kind not in ("", kind)
            or (samples.bags and not self.form.bags)
        ):
            wanted = in_words(self.form.shapes, kind, self.form.bags)
            raise DataError(f"{name} holds {samples.content}, and the detector reads {wanted}.")
        for files in (each for each in sources_of(samples) if isinstance(each, ImageFiles)):
            files.adopt(self.scale)
        if self.form.bags and not samples.bags:
            return Samples.from_bags(samples, [len(samples)], ids=[name])
        return samples


def _lines(path: Path) -> Samples:
    """A text on each line that is not blank."""
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeDecodeError as error:
        raise DataError(f"{path} is not UTF-8 text. Save it again with that encoding.") from error
    texts = {f"{path}:{number}": line for number, line in enumerate(lines, 1) if line.strip()}
    return Samples.from_texts(texts.values(), ids=list(texts))


def _named(samples: Samples, name: str) -> Samples:
    ids = [name] if len(samples) == 1 else [f"{name}[{row}]" for row in range(len(samples))]
    return replace(samples, ids=np.array(ids, object))

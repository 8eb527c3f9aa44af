"""Where the content of samples lives."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray
from PIL import Image

from oodbench.cache.digests import digest_rows, mix
from oodbench.cache.files import StrPath, stamp
from oodbench.errors import DataError

Rows = NDArray[np.int64]


class Source:
    """Content addressed by row: either raw samples for a network to read, or outputs that were computed elsewhere."""

    # The outputs that `column` gives, with the shape of one row. Empty for raw samples.
    shapes: Mapping[str, tuple[int, ...]] = {}
    # What raw samples are, such as "images" or "texts", where that is known. A run reads only one kind.
    kind = ""

    def digests(self, rows: Rows) -> NDArray[np.uint64]:
        """A digest of each row's content. The cache trusts it: rows that read differently must differ here."""
        raise NotImplementedError

    def read(self, row: int) -> Any:
        """One raw sample; for an image, a PIL image in mode L or RGB. It may be called in a forked process."""
        raise NotImplementedError

    def column(self, name: str, rows: Rows) -> NDArray[Any]:
        raise NotImplementedError

    def conform(self, earlier: Sequence[Source]) -> None:
        """Optional: come to read as the sources of the run's earlier sets do, or raise DataError. ID sets are first."""

    def faults(self, rows: Rows) -> dict[int, str]:
        """Optional: why each of these rows that cannot be read is broken. It may have to read them all."""
        return {}


def in_words(shapes: Mapping[str, tuple[int, ...]], kind: str, bags: bool = False) -> str:
    content = " and ".join(f"{name} of width {'×'.join(map(str, shape))}" for name, shape in shapes.items())
    return f"{'bags of ' if bags else ''}{content or kind or 'raw samples'}"


class Texts(Source):
    kind = "texts"

    def __init__(self, texts: Iterable[str]) -> None:
        if isinstance(texts, str):
            raise DataError("Give a list of texts, not one string.")
        self.texts = list(texts)
        for row, text in enumerate(self.texts):
            if not isinstance(text, str):
                raise DataError(f"Text {row} is not a string but {text!r:.60}. Fill it in, or remove it.")

    def digests(self, rows: Rows) -> NDArray[np.uint64]:
        encoded = (self.texts[row].encode(errors="surrogatepass") for row in rows.tolist())
        return np.fromiter(map(xxhash.xxh3_64_intdigest, encoded), np.uint64)

    def read(self, row: int) -> str:
        return str(self.texts[row])  # a tokenizer may refuse NumPy's strings


class Arrays(Source):
    def __init__(self, arrays: Mapping[str, Any], origin: Sequence[StrPath]) -> None:
        self.arrays, self.origin = dict(sorted(arrays.items())), origin
        self.shapes = {name: tuple(array.shape[1:]) for name, array in arrays.items()}
        # An array that is not in memory goes on reading its files.
        self._stamps = {path: stamp(path) for path in origin if {*map(type, arrays.values())} != {np.ndarray}}

    @cached_property
    def _digests(self) -> NDArray[np.uint64]:
        return reduce(mix, (digest_rows(array, self.origin, name) for name, array in self.arrays.items()))

    def digests(self, rows: Rows) -> NDArray[np.uint64]:
        return self._digests[rows]

    def faults(self, rows: Rows) -> dict[int, str]:
        try:
            self.digests(rows)
        except DataError as error:
            return dict.fromkeys(rows.tolist(), str(error))
        return {}

    def column(self, name: str, rows: Rows | int) -> NDArray[Any]:
        values = np.asarray(self.arrays[name][rows])
        for path in (path for path, seen in self._stamps.items() if stamp(path) != seen):
            raise changed(path)
        return values


class Pixels(Arrays):
    kind = "images"

    def __init__(self, images: Any, origin: Sequence[StrPath]) -> None:
        if images.dtype != np.uint8 or len(images.shape) < 3 or tuple(images.shape[3:]) not in ((), (1,), (3,)):
            raise DataError(
                f"{origin[0] if origin else 'images'}: images must be uint8, N×H×W or N×H×W×3, but these are "
                f"{images.dtype}, {'×'.join(map(str, images.shape))}."
            )
        super().__init__({"images": images}, origin)
        self.shapes = {}

    def read(self, row: int) -> Image.Image:
        pixels = self.column("images", row)
        return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


def changed(path: StrPath) -> DataError:
    """Outputs of the new content would be stored under the digest of the old."""
    return DataError(f"{path} changed during the run. Run again: finished work is kept.")


class Joined(Source):
    """Chosen rows of several sources, one after another."""

    def __init__(self, parts: Sequence[tuple[Source, Rows]]) -> None:
        self.parts = parts
        self.starts = np.cumsum([0, *(len(rows) for _, rows in parts)])
        self.shapes, self.kind = parts[0][0].shapes, max(source.kind for source, _ in parts)
        for source, _ in parts:
            if source.shapes != self.shapes or source.kind not in ("", self.kind):
                kinds = (in_words(each.shapes, each.kind) for each in (self, source))
                raise DataError("Data sets of different shapes cannot be joined: {} and {}.".format(*kinds))

    def _gather(self, rows: Rows, fetch: Any) -> NDArray[Any]:
        order = np.argsort(rows, kind="stable")
        edges = np.searchsorted(rows[order], self.starts)
        pieces = []
        for part in np.flatnonzero(np.diff(edges)).tolist():
            source, own_rows = self.parts[part]
            pieces.append(fetch(source, own_rows[rows[order[edges[part] : edges[part + 1]]] - self.starts[part]]))
        return np.concatenate(pieces)[np.argsort(order)]

    def digests(self, rows: Rows) -> NDArray[np.uint64]:
        return self._gather(rows, lambda source, own_rows: source.digests(own_rows))

    def column(self, name: str, rows: Rows) -> NDArray[Any]:
        return self._gather(rows, lambda source, own_rows: source.column(name, own_rows))

    def faults(self, rows: Rows) -> dict[int, str]:
        found, rising = dict[int, str](), np.sort(rows)
        pieces = np.split(rising, np.searchsorted(rising, self.starts[1:-1]))
        for (source, own_rows), start, piece in zip(self.parts, self.starts, pieces, strict=False):
            if len(piece) and (faults := source.faults(own := own_rows[piece - start])):
                found |= {row: faults[at] for row, at in zip(piece.tolist(), own.tolist(), strict=True) if at in faults}
        return found

    def read(self, row: int) -> Any:
        part = int(np.searchsorted(self.starts, row, side="right")) - 1
        source, own_rows = self.parts[part]
        return source.read(int(own_rows[row - self.starts[part]]))

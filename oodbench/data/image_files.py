"""Sets of image files, on disk or inside another file, which are read on one scale."""

import io
import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import Any, BinaryIO

import numpy as np
import xxhash
from numpy.typing import NDArray
from PIL import Image

from oodbench import progress
from oodbench.cache.dependencies import recorded, watch
from oodbench.cache.digests import Digests, digest_files, mix, remembered
from oodbench.cache.files import StrPath, checksum, fingerprint, stamp
from oodbench.cache.keys import key_of
from oodbench.data.depth import Range, Scale, usual_range
from oodbench.data.images import KINDS, BrokenImage, decode, strictly, survey
from oodbench.data.sources import Rows, Source, changed
from oodbench.errors import DataError

ALWAYS_EIGHT_BITS = (".jpg", ".jpeg", ".webp", ".bmp", ".gif")
REMEMBERED_TOGETHER = 4096  # files, on average


class ImageFiles(Source):
    kind = "images"

    def __init__(self, count: int, pixel_range: Range | None) -> None:
        self.given = None if pixel_range is None else Scale.given(pixel_range)
        self._checksums, self._earlier = np.zeros(count, np.uint64), list[ImageFiles]()
        self._adopted: dict[str, Range] = {}

    def name(self, row: int) -> str:
        raise NotImplementedError

    def _open(self, row: int) -> BinaryIO:
        raise NotImplementedError

    def _sum(self, rows: Rows) -> Digests:
        """Of each file's bytes."""
        raise NotImplementedError

    def _may_be_deep(self, rows: Rows) -> NDArray[np.bool_]:
        return np.ones(len(rows), bool)

    def conform(self, earlier: Sequence[Source]) -> None:
        self._earlier = [source for source in earlier if isinstance(source, ImageFiles)]

    def adopt(self, scale: Scale | None) -> None:
        """Read as a detector's ID data was read, unless a range was given. With None, each file stands alone."""
        vars(self).pop("scale", None)
        if scale is None or scale.stated:
            self.given = self.given or scale or Scale({})
        else:
            self._adopted = scale.ranges

    def digests(self, rows: Rows) -> Digests:
        """Those of the bytes, and of the scale where it is not the one that the file would have alone."""
        kinds, _, _, whites = self._survey(rows)
        digests = self._checksums[rows]
        for code, kind in KINDS.items():
            if (kinds == code).any() and (ours := self.scale.ranges.get(kind)):
                rescaled = (kinds == code) & ((whites != ours[1]) | (ours[0] != 0))
                digests[rescaled] = mix(digests[rescaled], int(fingerprint(ours)[:15], 16))
        return digests

    def read(self, row: int) -> Image.Image:
        image = decode(lambda: self._open(row), self.name(row), lambda: self.scale)
        # An exported detector takes its scale from an ID image.
        image.info["scale"] = self.given or vars(self).get("scale")
        return image

    def faults(self, rows: Rows) -> dict[int, str]:
        def broken(some: Rows) -> list[bool]:
            found = [bool(fault) for fault in pool.map(self._fault, some.tolist())]
            advance(len(some))
            return found

        with (
            strictly(),
            ThreadPoolExecutor() as pool,
            progress.bar("Checking the images", len(rows), "files") as advance,
        ):
            if self._checksums[rows].all():
                rows = rows[self._by_content(rows, broken) > 0]
            return {row: fault for row in rows.tolist() if (fault := self._fault(row))}

    def _fault(self, row: int) -> str:
        try:
            decode(lambda: self._open(row), self.name(row), lambda: Scale.given((0, 1)))
        except BrokenImage as error:
            return str(error)
        return ""

    @cached_property
    def scale(self) -> Scale:
        """From all the files, so that `part`, `cap` and `classes` do not change a picture."""
        if self.given:
            return self.given
        kinds, lows, peaks, whites = self._whole_survey
        ranges = dict(self._adopted)
        for code, kind in KINDS.items():
            if kind not in ranges and len(rows := np.flatnonzero((kinds == code) & ((peaks != 0) | (lows != 0)))):
                ranges[kind] = self._range(kind, rows, lows[rows].min(), peaks[rows])
                if (whites[rows] != ranges[kind][1]).any():
                    warnings.warn(
                        f"Its images peak at {peaks[rows].max():g}, so white is taken to be {ranges[kind][1]:g}. "
                        "`pixel_range` sets another.",
                        stacklevel=1,
                    )
        return Scale(ranges)

    def _range(self, kind: str, rows: Rows, low: float, peaks: NDArray[np.float64]) -> Range:
        dimmest, brightest = (self.name(int(rows[place])) for place in (peaks.argmin(), peaks.argmax()))
        if (found := usual_range(kind, low, peaks)) is None:
            raise DataError(
                f"the images hold {kind} from {low:g} to {peaks.max():g} (in {brightest}), and the dimmest peaks at "
                f"{peaks.min():g} ({dimmest}), so black and white are not known. "
                "Give `pixel_range: [BLACK, WHITE]`, such as [0, 4095] for 12 bits or [0, 65535] for 16."
            )
        settled = (source for source in self._earlier if "scale" in vars(source) and kind in source.scale.ranges)
        if (first := next(settled, None)) and (theirs := first.scale.ranges[kind]) != found:
            raise DataError(
                f"the images peak at {peaks.max():g} (in {brightest}), and the set of {first.name(0)} has white at "
                f"{theirs[1]:g}. They may be on that scale or on their own. Give `pixel_range: [BLACK, WHITE]`."
            )
        return found

    @cached_property
    def _whole_survey(self) -> NDArray[np.float64]:
        return self._survey(np.arange(len(self._checksums)))

    def _survey(self, rows: Rows) -> NDArray[np.float64]:
        """Four rows, with what `survey` says of each file."""

        def surveyed(some: Rows) -> Iterable[int]:
            found = [survey(partial(self._open, row)) for row in some.tolist()]
            return np.array(found, np.float64).ravel().view(np.uint64)

        self._checksums[rows] = self._sum(rows)
        found = np.zeros((len(rows), 4))
        if (suspects := self._may_be_deep(rows)).any():
            found[suspects] = self._by_content(rows[suspects], surveyed).view(np.float64).reshape(-1, 4)
        return found.T

    def _by_content(self, rows: Rows, compute: Callable[[Rows], Iterable[int]]) -> Digests:
        """Remembered in runs of files. Content decides where a run ends, so that a new file costs only its own run."""
        code = key_of(decode, survey), compute.__name__
        runs = np.split(rows, np.flatnonzero(self._checksums[rows] % REMEMBERED_TOGETHER == 0))
        keys = (fingerprint(code, xxhash.xxh3_128_hexdigest(self._checksums[run].tobytes())) for run in runs)
        return np.concatenate([remembered(key, partial(compute, run)) for key, run in zip(keys, runs, strict=True)])


class Files(ImageFiles):
    def __init__(self, paths: Sequence[StrPath], pixel_range: Range | None = None) -> None:
        super().__init__(len(paths), pixel_range)
        self.paths = [os.fspath(path) for path in paths]

    def name(self, row: int) -> str:
        return self.paths[row]

    def read(self, row: int) -> Image.Image:
        image = super().read(row)
        if self._checksums[row] not in (0, int(checksum(self.paths[row]), 16)):
            raise changed(self.paths[row])
        return image

    def _open(self, row: int) -> BinaryIO:
        return open(self.paths[row], "rb")

    def _sum(self, rows: Rows) -> Digests:
        return digest_files([self.paths[row] for row in rows.tolist()])

    def _may_be_deep(self, rows: Rows) -> NDArray[np.bool_]:
        return np.array([not self.paths[row].lower().endswith(ALWAYS_EIGHT_BITS) for row in rows.tolist()], bool)


class Encoded(ImageFiles):
    """`contents` is indexed like a list of the files' bytes, and is all that `origin` holds under `name`."""

    def __init__(self, contents: Any, origin: Sequence[StrPath], name: str, pixel_range: Range | None = None) -> None:
        super().__init__(len(contents), pixel_range)
        self.contents, self.column_name, self.origin = contents, name, [os.fspath(path) for path in origin]
        watch(*self.origin)

    def name(self, row: int) -> str:
        return f"Image {row} of {os.path.commonpath(self.origin) if self.origin else 'the set'}"

    def _open(self, row: int) -> BinaryIO:
        content = self.contents[row]
        if self._checksums[row] not in (0, xxhash.xxh3_64_intdigest(content)):
            raise changed(self.name(row))
        return io.BytesIO(content)

    def _sum(self, rows: Rows) -> Digests:
        def compute() -> Iterable[int]:
            return (xxhash.xxh3_64_intdigest(self.contents[row]) for row in rows.tolist())

        stamps = list(map(stamp, self.origin))
        if not (stamps and len(rows)) or stamps != list(map(recorded().get, self.origin)):
            return np.fromiter(compute(), np.uint64)
        return remembered(
            fingerprint(self.origin, stamps, self.column_name, xxhash.xxh3_128_hexdigest(rows.tobytes())), compute
        )

"""Digests of samples, remembered by their files' stamps so that nothing is hashed twice."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from oodbench.cache import store
from oodbench.cache.dependencies import inherit, recorded, recording, watch
from oodbench.cache.files import StrPath, checksum, fingerprint, stamp
from oodbench.errors import DataError, MissingError

Digests = NDArray[np.uint64]


def remembered(key: str, compute: Callable[[], Iterable[int]]) -> Digests:
    cache = store.current.get()
    if cache and (stored := cache.read("digests", key)):
        return np.frombuffer(stored, "<u8").astype(np.uint64)
    with recording(None):
        digests = np.fromiter(compute(), np.uint64)
    if cache:
        cache.write("digests", key, digests.astype("<u8").tobytes(), {})
    return digests


def _digest_file(path: str) -> int:
    try:
        return int(checksum(path), 16)
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}.") from error


def _below(name: str, folders: tuple[str, ...]) -> bool:
    return name.startswith(folders) and not name.rpartition("..")[0].startswith(folders)


def digest_files(paths: Sequence[StrPath]) -> Digests:
    """A 64-bit digest of each file's bytes. The files are watched. Any that are absent raise MissingError."""
    names = [os.fspath(path) for path in paths]
    stamps = [stamp(name) for name in names]
    watched = tuple(path + os.sep for path, state in recorded().items() if state.startswith("folder"))
    # A file below a watched folder needs no note of its own, unless `..` leads it out again.
    inherit({name: seen for name, seen in zip(names, stamps, strict=True) if not _below(name, watched)})
    if absent := [name for name, seen in zip(names, stamps, strict=True) if seen == "absent"]:
        what = f"{len(absent):,} of {len(names):,} files, such as this one"
        raise MissingError(what, Path(absent[0]), "Put them there, or correct the paths.")
    # Folder by folder, so that one new file does not have a million others read again.
    folders = defaultdict(list)
    for position, name in enumerate(names):
        folders[name.rpartition(os.sep)[0]].append(position)
    digests = np.empty(len(names), np.uint64)
    for positions in folders.values():
        members = [names[position] for position in positions]
        key = fingerprint(members, [stamps[position] for position in positions])
        digests[positions] = remembered(key, lambda: map(_digest_file, members))  # noqa: B023
    return digests


def digest_rows(array: Any, origin: Sequence[StrPath] = (), name: str = "") -> Digests:
    """A 64-bit digest of each row of an array, whatever its memory order. Numbers other than uint8 count as float32.

    A row with NaN or an infinity is an error. If the array is all of what `name` holds in the `origin` files, the
    result is remembered until they change.
    """
    files = [os.fspath(path) for path in origin]

    def compute() -> Iterable[int]:
        seed = xxhash.xxh3_64_intdigest(str(tuple(array.shape[1:])).encode())
        step = max(1, (1 << 22) // max(1, int(np.prod(array.shape[1:]))))
        for start in range(0, len(array), step):
            rows = np.asarray(array[start : start + step])
            rows = np.ascontiguousarray(rows, np.uint8 if rows.dtype == np.uint8 else np.float32).reshape(len(rows), -1)
            if rows.dtype != np.uint8 and not (finite := np.isfinite(rows).all(1)).all():
                where = f"{files[0]}: " if files else ""
                raise DataError(f"{where}row {start + finite.argmin()} of '{name}' holds NaN or an infinity.")
            yield from (xxhash.xxh3_64_intdigest(row, seed) for row in rows)

    watch(*files)
    stamps = [stamp(file) for file in files]
    # A file that changed since it was opened is no longer what the array holds.
    if not files or stamps != [recorded().get(file) for file in files]:
        return np.fromiter(compute(), np.uint64)
    return remembered(fingerprint(files, stamps, name, tuple(array.shape)), compute)


def mix(digests: Digests, salt: Any) -> Digests:
    """New digests that depend on these and on integers (SplitMix64)."""
    mixed = digests + (np.array(salt, np.uint64, ndmin=1) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(mixed ^ (mixed >> np.uint64(31)), np.uint64)

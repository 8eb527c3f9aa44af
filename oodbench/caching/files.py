"""Digests of content, remembered by the files' sizes and times so that nothing is hashed twice."""

from __future__ import annotations

import io
import os
import stat
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import xxhash

from oodbench.caching import workspace
from oodbench.caching.cache import checksum, key_of
from oodbench.errors import DataError, MissingError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Digests = NDArray[np.uint64]

StrPath = str | os.PathLike[str]


def _stamp(status: os.stat_result) -> str:
    # The change time catches an edit that restored the modification time.
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def stamp(path: StrPath) -> str:
    """A text that changes when a file, or anything below a folder, does."""
    try:
        status = os.stat(path)
    except OSError:
        return "absent"
    if not stat.S_ISDIR(status.st_mode):
        return _stamp(status)
    # A link back to a folder above is not followed.
    seen = {(above.st_dev, above.st_ino) for above in (status, *map(os.stat, Path(path).resolve().parents))}
    digest, pending = xxhash.xxh3_128(), [os.fspath(path)]
    while pending:
        with os.scandir(pending.pop()) as entries:
            for entry in sorted(entries, key=lambda entry: entry.name):
                try:
                    status = entry.stat()
                except OSError:
                    status = entry.stat(follow_symlinks=False)
                if not stat.S_ISDIR(status.st_mode):
                    digest.update(os.fsencode(entry.path + _stamp(status)))
                elif (status.st_dev, status.st_ino) not in seen:
                    seen.add((status.st_dev, status.st_ino))
                    digest.update(os.fsencode(entry.path))
                    pending.append(entry.path)
    return digest.hexdigest()


def watch(*paths: StrPath) -> None:
    """Say that the run depends on these files or folders, whether or not they exist. Call it before reading them."""
    if active := workspace.current.get():
        for path in map(os.path.abspath, paths):
            if path not in active.watched:
                active.watched[path] = stamp(path)


def _stamps(paths: Sequence[str], note: bool) -> list[str]:
    stamps = [stamp(path) for path in paths]
    if note and (active := workspace.current.get()):
        for path, seen in zip(paths, stamps, strict=True):
            active.watched.setdefault(path, seen)
    return stamps


def _remembered(ingredients: Any, compute: Callable[[], Iterable[int]]) -> Digests:
    import numpy as np

    active, key = workspace.current.get(), key_of(ingredients)
    if active and (stored := active.cache.read("digests", key)):
        return np.asarray(np.load(io.BytesIO(stored)))
    digests = np.fromiter(compute(), np.uint64)
    if active:
        np.save(buffer := io.BytesIO(), digests)
        active.cache.write("digests", key, buffer.getvalue())
    return digests


def _digest_file(path: str) -> int:
    try:
        return int(checksum(path), 16)
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}.") from error


def digest_files(paths: Sequence[StrPath]) -> Digests:
    """A 64-bit digest of each file's bytes. The files are watched. Any that are absent raise MissingError."""
    import numpy as np

    names = [os.fspath(path) for path in paths]
    active = workspace.current.get()
    # A folder's stamp is a hash, with no colon. Files below a watched folder need no note of their own.
    watched = tuple(path + os.sep for path, seen in active.watched.items() if ":" not in seen) if active else ()
    stamps = _stamps(names, note=not all(name.startswith(watched) for name in names))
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
        ingredients = members, [stamps[position] for position in positions]
        digests[positions] = _remembered(ingredients, lambda: map(_digest_file, members))  # noqa: B023
    return digests


def digest_rows(array: Any, origin: Sequence[StrPath] = (), name: str = "") -> Digests:
    """A 64-bit digest of each row of an array, whatever its memory order. Numbers other than uint8 count as float32.

    A row with NaN or an infinity is an error. If the array is all of what `name` holds in the `origin` files, the
    result is remembered until they change.
    """
    import numpy as np

    files = [os.path.abspath(path) for path in origin]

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

    if not files:
        return np.fromiter(compute(), np.uint64)
    return _remembered((files, _stamps(files, note=True), name, tuple(array.shape)), compute)


def mix(digests: Digests, salt: Any) -> Digests:
    """New digests that depend on these and on integers (SplitMix64)."""
    import numpy as np

    mixed = digests + (np.array(salt, np.uint64, ndmin=1) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(mixed ^ (mixed >> np.uint64(31)), np.uint64)

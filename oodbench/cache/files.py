"""Writing files whole or not at all, and noticing that they have changed."""

import hashlib
import json
import os
import shutil
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import xxhash

StrPath = str | os.PathLike[str]


@contextmanager
def aside(target: Path) -> Iterator[Path]:
    """A path to write a file or folder at. It becomes `target` only if the writing succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield draft
        draft.replace(target)
    finally:
        remove(draft)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def touch(path: StrPath) -> None:
    """Mark an entry as used, for `oodbench cache prune`. One that belongs to another user stays as it is."""
    with suppress(OSError):
        os.utime(path)


def fingerprint(*values: Any) -> str:
    """A digest of JSON values. Results store these, so it stays the same in every release."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:32]


def checksum(path: StrPath) -> str:
    digest = xxhash.xxh3_64()
    with open(path, "rb", buffering=0) as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def _stamp(status: os.stat_result) -> str:
    # The change time catches an edit that restored the modification time, and the inode a link to another file.
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"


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
    return f"folder:{digest.hexdigest()}"

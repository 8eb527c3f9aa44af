"""The cache's folder: entries named by their keys, written aside and renamed, and checked when read."""

from __future__ import annotations

import hashlib
import json
import math
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xxhash

from oodbench.errors import UserError

# Everything lives below this one folder, so pruning cannot reach what else the user keeps in `--cache-dir`.
OWN_FOLDER = "oodbench-cache-v1"
KINDS = ("digests", "outputs", "weights", "statistics", "scores", "runs")


def key_of(*ingredients: Any) -> str:
    return hashlib.sha256(json.dumps(ingredients, sort_keys=True).encode()).hexdigest()[:32]


def checksum(path: str | Path) -> str:
    digest = xxhash.xxh3_64()
    with open(path, "rb", buffering=0) as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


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


def written(folder: Path, content: bytes, suffix: str) -> None:
    """Write a file that is named by its `checksum`."""
    with aside(folder / f"{xxhash.xxh3_64_hexdigest(content)}{suffix}") as draft:
        draft.write_bytes(content)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


@dataclass(frozen=True)
class Cache:
    folder: Path

    @classmethod
    def at(cls, folder: str | Path | None = None) -> Cache:
        from platformdirs import user_cache_path

        chosen = folder or os.environ.get("OODBENCH_CACHE") or user_cache_path("oodbench")
        return cls(Path(chosen).expanduser().absolute() / OWN_FOLDER)

    def prepare(self) -> None:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UserError(
                f"The cache cannot be kept in {self.folder.parent}: {error.strerror}. Choose another with --cache-dir."
            ) from error

    def path(self, kind: str, key: str) -> Path:
        return self.folder / kind / key

    def read(self, kind: str, key: str) -> bytes | None:
        """An entry's content, or None if it is absent or damaged."""
        path = self.path(kind, key)
        try:
            stored = path.read_bytes()
        except OSError:
            return None
        if xxhash.xxh3_64_digest(memoryview(stored)[8:]) != stored[:8]:
            return None
        touch(path)
        return stored[8:]

    def write(self, kind: str, key: str, content: bytes) -> None:
        with aside(self.path(kind, key)) as draft, draft.open("wb") as file:
            file.write(xxhash.xxh3_64_digest(content))
            file.write(content)

    def entries(self, kind: str) -> Iterator[tuple[Path, int, float]]:
        """Each entry of a kind, with its size and when it was last used."""
        for path in sorted((self.folder / kind).glob("*")):
            files = path.rglob("*") if path.is_dir() and not path.is_symlink() else [path]
            yield path, sum(file.lstat().st_size for file in files), path.lstat().st_mtime


def in_words(size: float) -> str:
    power = min(4, int(math.log(max(size, 1), 1024)))
    return f"{size / 1024**power:,.1f} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


def touch(path: Path) -> None:
    """Mark an entry as used, for `oodbench cache prune`. One that belongs to another user stays as it is."""
    with suppress(OSError):
        os.utime(path)

"""The cache's folder: entries named by their keys, written aside and renamed, and checked when read."""

import json
import math
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import xxhash
from platformdirs import user_cache_path

from oodbench.cache.dependencies import CACHE_FOLDER, Dependencies, inherit, unchanged
from oodbench.cache.files import StrPath, aside, remove, touch
from oodbench.errors import UserError

KINDS = ("digests", "outputs", "weights", "statistics", "scores", "runs", "temporary")

current: ContextVar["Cache | None"] = ContextVar("cache", default=None)


class TemporaryKey(str):
    """The key of something that cannot be seen whole. What is stored under it is gone when the run ends."""


class Cache:
    def __init__(self, folder: StrPath | None = None) -> None:
        chosen = folder or os.environ.get("OODBENCH_CACHE") or user_cache_path("oodbench")
        # Everything lives below one folder, so pruning cannot reach what else the user keeps in `--cache-dir`.
        self.folder = Path(chosen).expanduser().absolute() / CACHE_FOLDER
        self.temporary = self.folder / "temporary" / uuid.uuid4().hex
        self.used: set[Path] = set()

    @contextmanager
    def opened(self) -> Iterator["Cache"]:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise self.unusable(self.folder.parent, error) from error
        token = current.set(self)
        try:
            yield self
        finally:
            current.reset(token)
            remove(self.temporary)

    def path(self, kind: str, key: str, suffix: str = "") -> Path:
        """Where an entry is kept. It counts as used from now."""
        path = (self.temporary if isinstance(key, TemporaryKey) else self.folder) / kind / (key + suffix)
        self.used.add(path)
        touch(path)
        return path

    def read(self, kind: str, key: str, suffix: str = "") -> bytes | None:
        """An entry's content, or None if it is absent or damaged, or something that it depends on has changed."""
        try:
            stored = (path := self.path(kind, key, suffix)).read_bytes()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise self.unusable(path, error) from error
        if xxhash.xxh3_64_digest(memoryview(stored)[8:]) != stored[:8]:
            return None
        end = stored.index(b"\n", 8)
        if not unchanged(dependencies := json.loads(stored[8:end])):
            return None
        inherit(dependencies)
        return stored[end + 1 :]

    def write(self, kind: str, key: str, content: bytes, dependencies: Dependencies, suffix: str = "") -> None:
        stored = json.dumps(dependencies).encode() + b"\n" + content
        with aside(self.path(kind, key, suffix)) as draft, draft.open("wb") as file:
            file.writelines([xxhash.xxh3_64_digest(stored), stored])

    def entries(self, kind: str) -> Iterator[tuple[Path, int, float]]:
        """Each entry of a kind, with its size and when it was last used."""
        for path in sorted((self.folder / kind).glob("*")):
            files = path.rglob("*") if path.is_dir() and not path.is_symlink() else [path]
            yield path, sum(file.lstat().st_size for file in files), path.lstat().st_mtime

    @staticmethod
    def unusable(path: Path, error: Exception) -> UserError:
        return UserError(
            f"The cache cannot use {path}: {getattr(error, 'strerror', None) or error}. Nothing was removed. "
            "Run again, or choose another folder with --cache-dir, on a disk whose files can be mapped into memory."
        )


def in_words(size: float) -> str:
    power = min(4, int(math.log(max(size, 1), 1024)))
    return f"{size / 1024**power:,.1f} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"

"""What the code of a run shares without passing it around: the cache's folder and the files that were read."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from oodbench.caching.cache import Cache


@dataclass
class Workspace:
    cache: Cache
    watched: dict[str, str] = field(default_factory=dict)  # path -> its stamp when it was first read


current: ContextVar[Workspace | None] = ContextVar("workspace", default=None)


@contextmanager
def working_in(cache: Cache) -> Iterator[Workspace]:
    workspace = Workspace(cache)
    token = current.set(workspace)
    try:
        yield workspace
    finally:
        current.reset(token)

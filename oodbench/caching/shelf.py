"""Keeps the statistics that postprocessors share, so that a later run need not read the bank again."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from types import FunctionType
from typing import Any, TypeVar

import torch

from oodbench.caching import state
from oodbench.caching.cache import Cache, key_of
from oodbench.caching.code import code_hash
from oodbench.contract import reference

T = TypeVar("T")


@dataclass(frozen=True)
class CachedStatistics:
    cache: Cache
    device: torch.device

    def __call__(self, key: Hashable, compute: Callable[[], T], /) -> T:
        try:
            name = key_of(_stable(key), code_hash(reference), code_hash(sys.modules[__name__]))
        except TypeError:
            return compute()
        if stored := self.cache.read("statistics", name):
            return state.loads(stored, self.device)  # type: ignore[no-any-return]
        value = compute()
        with suppress(TypeError):
            self.cache.write("statistics", name, state.dumps(value))
        return value


def _stable(part: Any) -> Any:
    """The same JSON value in every process, or TypeError."""
    match part:
        case None | bool() | int() | float() | str():
            return part
        case bytes():
            return key_of(part.hex())
        case tuple():
            return [_stable(item) for item in part]
        case FunctionType() if "<" not in part.__qualname__:
            return [part.__module__, part.__qualname__, code_hash(part)]
    raise TypeError

"""Keeps the statistics that postprocessors share, so that a later run need not read the bank again."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from types import FunctionType
from typing import Any

from oodbench.cache import serialization
from oodbench.cache.dependencies import Dependencies, inherit, recording
from oodbench.cache.keys import SCALARS, key_of
from oodbench.contract.parameters import nested
from oodbench.contract.reference import Reference, Statistics
from oodbench.inference.extraction import Extractor


class CachedStatistics(Statistics):
    def __init__(self, extractor: Extractor) -> None:
        super().__init__()
        self.cache, self.hardware = extractor.cache, extractor.hardware

    def get(self, key: tuple[Hashable, ...], compute: Callable[[], Any]) -> Any:
        value, dependencies = super().get(key, lambda: self._fetch(key, compute))
        inherit(dependencies)
        return value

    def _fetch(self, key: tuple[Hashable, ...], compute: Callable[[], Any]) -> tuple[Any, Dependencies]:
        plain = all(isinstance(part, (*SCALARS, tuple)) or _is_plain_function(part) for part in nested(key))
        name, dependencies = plain and key_of(Reference, key), Dependencies()
        with recording(dependencies), self.hardware.seeded(0):
            if not (stored := name and self.cache.read("statistics", name)):
                value = compute()
                with suppress(TypeError):
                    stored = name and serialization.dumps(value)
                if not (name and stored):
                    return value, dependencies
                self.cache.write("statistics", name, stored, dependencies)
        # Also when it is new, so that this run gets just what the next one will.
        return serialization.loads(stored, self.hardware.scoring_device), dependencies


def _is_plain_function(value: Any) -> bool:
    return isinstance(value, FunctionType) and not value.__closure__

"""The files and environment variables that code reads as it runs. An entry is stored with them, and ends with them."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from types import FrameType
from typing import Any

from oodbench.cache.files import StrPath, fingerprint, stamp
from oodbench.cache.libraries import in_library, library_of

Dependencies = dict[str, str]  # a path as it was given, or VARIABLE and a name -> its state when it was first read
VARIABLE = "\0"  # which no path holds
CACHE_FOLDER = "oodbench-cache-v1"

_recordings: ContextVar[tuple[Dependencies, ...]] = ContextVar("recordings", default=())


@contextmanager
def recording(found: Dependencies | None) -> Iterator[None]:
    """What is read inside is added to `found`, and to the recordings around it. With None, nothing is recorded."""
    _listen()
    token = _recordings.set(() if found is None else (*_recordings.get(), found))
    try:
        yield
    finally:
        _recordings.reset(token)


def recorded() -> Dependencies:
    return next(reversed(_recordings.get()), {})


def inherit(dependencies: Dependencies) -> None:
    """Whatever uses a stored value depends on all that the value did."""
    for found in _recordings.get():
        for name, state in dependencies.items():
            found.setdefault(name, state)


def watch(*paths: StrPath) -> None:
    """Say that the result depends on these files or folders, whether or not they exist. Call it before reading them."""
    if _recordings.get():
        inherit({name: _state(name) for path in paths if (name := os.fspath(path)) not in recorded()})


def unchanged(dependencies: Dependencies) -> bool:
    return all(_state(name) == state for name, state in dependencies.items())


def _state(name: str) -> str:
    # A variable may hold a secret, so only its digest is stored.
    return fingerprint(os.environ.get(name[1:])) if name.startswith(VARIABLE) else stamp(name)


class _Environment(os._Environ):  # type: ignore[type-arg]
    def __getitem__(self, name: str) -> Any:
        if _recordings.get() and _is_plugin(sys._getframe(1)):
            watch(VARIABLE + name)
        return super().__getitem__(name)


def _is_plugin(frame: FrameType) -> bool:
    """Libraries read many variables that change no result, and some copy them all."""
    while frame.f_back and frame.f_globals.get("__name__") in ("os", "collections.abc", "posixpath", "ntpath"):
        frame = frame.f_back
    module = frame.f_globals.get("__name__", "")
    return not module.startswith("oodbench.") and not library_of(module)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and _recordings.get() and not isinstance(arguments[0], int) and not arguments[2] & os.O_WRONLY:
        path = os.fsdecode(arguments[0])
        is_code = path.endswith((".py", ".pyc")) or in_library(path)
        if not (
            is_code or CACHE_FOLDER in path or path.startswith(("/proc/", "/sys/", "/dev/")) or os.path.isdir(path)
        ):
            watch(path)


@cache
def _listen() -> None:
    sys.addaudithook(_audit)
    os.environ.__class__ = _Environment

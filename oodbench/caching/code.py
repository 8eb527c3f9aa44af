"""Hashes of the code that computes a result: a module, the modules of its own that it imports, and library versions."""

from __future__ import annotations

import ast
import importlib.metadata
import importlib.util
import sys
import sysconfig
import uuid
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from oodbench.caching.cache import key_of
from oodbench.caching.files import watch
from oodbench.contract.plugins import Parameters

# By the object that was imported, since code that is edited on disk goes on running as it was loaded.
_hashes: WeakKeyDictionary[Any, tuple[str, dict[str, bytes]]] = WeakKeyDictionary()


class Unreadable(Exception):
    """Code with no source file, such as a notebook's."""


def code_hash(defined: Any) -> str:
    """For a module, function or class with its bases. Code with no source gets a hash that no other process gives."""
    if defined not in _hashes:
        files: dict[str, bytes] = {}
        owners = [base for base in getattr(defined, "__mro__", [defined]) if base is not object]
        try:
            parts = [_own_hash(owner, owner is defined, files) for owner in owners]
        except Unreadable:
            parts = [uuid.uuid4().hex]
        _hashes[defined] = key_of(parts), files
    digest, files = _hashes[defined]
    watch(*files)
    return digest


def is_current(defined: Any) -> bool:
    """Whether the code that is running is what a new process would load."""
    code_hash(defined)
    files = _hashes[defined][1]
    return bool(files) and all(Path(name).is_file() and Path(name).read_bytes() == text for name, text in files.items())


def _own_hash(owner: Any, is_subject: bool, files: dict[str, bytes]) -> str:
    name = owner.__name__ if isinstance(owner, ModuleType) else owner.__module__
    top = name.partition(".")[0]
    if top in sys.stdlib_module_names or (top == "oodbench" and not is_subject):
        return ""
    if not is_subject and is_installed(top) and not issubclass(owner, Parameters):
        return version_of(top)
    origin = getattr(sys.modules.get(name), "__file__", None)
    # What is defined inside a function can hold values that its source does not show.
    if not origin or not origin.endswith(".py") or "<" in getattr(owner, "__qualname__", ""):
        raise Unreadable
    sources, libraries, pending = {}, set(), [(name, origin)]
    while pending:
        module, origin = pending.pop()
        if module in sources:
            continue
        loaded = getattr(sys.modules.get(module), "__oodbench_source__", None)
        text = files[origin] = loaded or Path(origin).read_bytes()
        sources[module] = key_of(text.hex())
        package = module if origin.endswith("__init__.py") else module.rpartition(".")[0]
        for imported in _imports(text, package):
            library = imported.partition(".")[0]
            if library in sys.stdlib_module_names or imported == "oodbench" or library == "oodbench" != top:
                continue
            if library != top and is_installed(library):
                libraries.add(library)
            elif (found := _locate(imported)) and found.origin and found.origin.endswith(".py"):
                pending.append((imported, found.origin))
    return key_of(sources, {library: version_of(library) for library in libraries})


@cache
def _imports(source: bytes, package: str) -> tuple[str, ...]:
    def walk(node: ast.AST) -> Iterator[str]:
        match node:
            case ast.Import(names=aliases):
                yield from (alias.name for alias in aliases)
            case ast.ImportFrom(module=home, names=aliases, level=level):
                with suppress(ImportError):
                    yield (home := importlib.util.resolve_name("." * level + (home or ""), package))
                    yield from (f"{home}.{alias.name}" for alias in aliases)
            case ast.If(test=ast.Name(id="TYPE_CHECKING"), orelse=others):
                yield from (name for other in others for name in walk(other))
            case _:
                children = (child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr))
                yield from (name for child in children for name in walk(child))

    return tuple(walk(ast.parse(source)))


def _locate(module: str) -> ModuleSpec | None:
    """Find a module without importing the packages above it."""
    parent, _, _ = module.rpartition(".")
    if not parent:
        with suppress(ImportError, ValueError):
            return importlib.util.find_spec(module)
        return None
    above = _locate(parent)
    folders = above and above.submodule_search_locations
    return PathFinder.find_spec(module, list(folders)) if folders else None


def is_installed(library: str) -> bool:
    found = _locate(library)
    places = [found.origin or "", *(found.submodule_search_locations or ())] if found else []
    return any(sysconfig.get_path("purelib") in place or "site-packages" in place for place in places)


@cache
def version_of(library: str) -> str:
    """An installed library's version, by the name that it is imported as."""
    with suppress(importlib.metadata.PackageNotFoundError):
        return importlib.metadata.version(library)
    with suppress(ImportError):
        return str(getattr(importlib.import_module(library), "__version__", ""))
    return ""

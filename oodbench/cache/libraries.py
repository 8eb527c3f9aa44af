"""Telling installed libraries, which a key names by version, from the code that it follows line by line."""

import importlib.util
import os
import re
import sys
from collections import defaultdict
from functools import cache
from importlib.metadata import distributions, entry_points

from oodbench.cache.files import fingerprint

_STANDARD = os.path.dirname(os.__file__) + os.sep


def in_library(path: str) -> bool:
    return "site-packages" in path or "dist-packages" in path or path.startswith(_STANDARD)


def is_library_file(path: str) -> bool:
    return in_library(path) and _plugin_packages().isdisjoint(path.split(os.sep))


def library_of(module: str) -> str | None:
    """The name and version of the library that a module belongs to. None for oodbench, plugins and the user's code."""
    top = module.partition(".")[0]
    if top == "__main__" or top in _plugin_packages():
        return None
    found = getattr(sys.modules[top], "__spec__", None) if top in sys.modules else top and importlib.util.find_spec(top)
    place = found and (found.origin or next(iter(found.submodule_search_locations or ()), ""))
    if not place or not (place in ("built-in", "frozen") or in_library(place)):
        return None
    # The digest of its files tells apart two builds with one version number.
    return f"{top} {_records().get(top) or getattr(sys.modules.get(top), '__version__', '')}"


@cache
def _plugin_packages() -> set[str]:
    return {"oodbench", *(point.module.partition(".")[0] for point in entry_points(group="oodbench"))}


@cache
def _records() -> dict[str, str]:
    """For each top-level package, a digest of the checksums that its installer noted."""
    checksums = defaultdict(list)
    for package in distributions():
        for top, checksum in re.findall(r"^(\w+)[/.].*,sha256=(.*)$", package.read_text("RECORD") or "", re.M):
            checksums[top].append(checksum)
    return {top: fingerprint(sorted(found)) for top, found in checksums.items()}

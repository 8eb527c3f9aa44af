"""Recognising a finished run without importing torch: by the request, what is installed, and the files' stamps."""

from __future__ import annotations

import json
import os
import platform
import shutil
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from oodbench.caching.cache import Cache, aside, checksum, key_of, remove, touch
from oodbench.caching.files import stamp
from oodbench.running.request import Request
from oodbench.specs.catalogue import find_spec_file
from oodbench.specs.registry import Registry

INDEX = "memo.json"


def memo_key(request: Request, registry: Registry, with_report: bool) -> str | None:
    """None for a request that holds objects in memory."""
    asked = replace(request, spec="", cache_dir=None, batch_size=None, loaders=None)
    if isinstance(request.spec, str):
        path = find_spec_file(request.spec, registry).absolute()
        spec = [str(path), stamp(path)]
        if not path.is_file():
            return None
    else:
        try:
            spec = [os.getcwd(), json.dumps(request.spec, default=os.fspath)]
        except (TypeError, ValueError):
            return None
    offers = [(offer.kind, offer.name, offer.package, str(offer.target)) for offer in registry.offers()]
    machine = platform.node(), os.environ.get("CUDA_VISIBLE_DEVICES"), sys.executable, sys.version, str(Path.home())
    core = [stamp(path) for path in sorted(Path(__file__).parents[1].rglob("*.*")) if path.suffix != ".pyc"]
    return key_of(spec, str(asdict(asked)), with_report, offers, registry.broken, machine, core, _installed())


def _installed() -> list[str]:
    """Each package's folder of metadata has its version in its name."""
    folders = (folder for folder in sys.path if os.path.isdir(folder))
    return sorted(
        {name for folder in folders for name in os.listdir(folder) if name.endswith(("dist-info", "egg-info"))}
    )


def recall(cache: Cache, key: str) -> Path | None:
    """The folder of a finished run, if nothing that it read has changed and it is undamaged."""
    home = cache.path("runs", key)
    try:
        index = json.loads((home / INDEX).read_bytes())
        if index.pop("checksum") != key_of(index):
            return None
        unchanged = all(stamp(path) == seen for path, seen in index["watched"].items())
        if unchanged and index["files"] == _checksums(home / index["name"]):
            touch(home)
            return home / str(index["name"])
    except (AttributeError, KeyError, OSError, TypeError, ValueError):
        pass
    return None


def remember(cache: Cache, key: str, run: Path, watched: Mapping[str, str]) -> None:
    index = {"name": run.name, "watched": watched, "files": _checksums(run)}
    home = cache.path("runs", key)
    # The results are saved already, so a memo that cannot be written, or that another run writes first, costs nothing.
    with suppress(OSError):
        remove(home)
        with aside(home) as draft:
            shutil.copytree(run, draft / run.name)
            (draft / INDEX).write_text(json.dumps({**index, "checksum": key_of(index)}), encoding="utf-8")


def _checksums(folder: Path) -> dict[str, str]:
    return {path.relative_to(folder).as_posix(): checksum(path) for path in folder.rglob("*") if path.is_file()}


def copy_run(run: Path, out: Path) -> Path:
    """Put a remembered run under `out`, unless it is there already. Nothing that is there is touched."""
    target, wanted, copies = out / run.name, _checksums(run), 1
    while target.exists():
        if wanted.items() <= _checksums(target).items():
            return target
        copies += 1
        target = out / f"{run.name}-{copies}"
    with aside(target) as draft:
        shutil.copytree(run, draft)
    return target

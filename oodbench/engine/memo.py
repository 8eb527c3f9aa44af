"""Recognising a finished command without importing torch.

It goes by the files on disk, so it serves only the command line: a longer-lived process may hold other code.
"""

from __future__ import annotations

import json
import os
import platform
import shutil
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from oodbench.cache.dependencies import recorded, unchanged
from oodbench.cache.files import aside, checksum, fingerprint, remove, stamp, touch
from oodbench.cache.store import Cache
from oodbench.contract.plugins import Dataset, Model
from oodbench.engine.request import Request

if TYPE_CHECKING:
    from oodbench.engine.context import Context

INDEX = "memo.json"
STARTED = time.time()  # before any plugin is imported
IMPORT_PATH = list(sys.path)


def _key(request: Request) -> str:
    folders = [Path(folder) for folder in IMPORT_PATH] + [Path(file).expanduser().parent for file in request.plugins]
    # What a name could be imported from. A package's folder of metadata has its version in its name.
    patterns = "*.py", "*/__init__.py", "*-info"
    importable = sorted(str(path) for folder in folders for pattern in patterns for path in folder.glob(pattern))
    # Where libraries and oodbench look for weights and data.
    places = {
        name: value for name, value in os.environ.items() if name.endswith(("HOME", "_CACHE", "_DATA", "_DEVICES"))
    }
    asked = repr(replace(request, cache_dir=None, batch_size=None, loaders=None))
    return fingerprint(asked, os.getcwd(), platform.node(), sys.executable, IMPORT_PATH, importable, places)


def recall(request: Request, out: Path) -> Path | None:
    """The folder of a finished run under `out`, if nothing that it read has changed. Nothing there is touched."""
    home = Cache(request.cache_dir).path("runs", _key(request))
    try:
        index = json.loads((home / INDEX).read_bytes())
        intact = index.pop("checksum") == fingerprint(index) and index["files"] == _checksums(home / index["name"])
    except (AttributeError, KeyError, OSError, TypeError, ValueError):
        return None
    if not (intact and unchanged(index["dependencies"])):
        return None
    for entry in index["used"]:
        touch(home.parents[1] / entry)
    target, copies = out / str(index["name"]), 1
    while target.exists() and not index["files"].items() <= _checksums(target).items():
        target = out / f"{index['name']}-{(copies := copies + 1)}"
    if not target.exists():
        with aside(target) as draft:
            shutil.copytree(home / index["name"], draft)
    return target


def remember(context: Context, run: Path) -> None:
    """Unless the run rests on something that no file shows, or on code that was edited after the process began."""
    cache, readers = context.cache, [each for each in context.spec.plugins() if isinstance(each, Dataset | Model)]
    files = {vars(module).get("__file__") for module in list(sys.modules.values()) if isinstance(module, type(sys))}
    code = {file: stamp(file) for file in files if isinstance(file, str) and os.path.isabs(file)}
    edited = any(seen == "absent" or os.stat(file).st_ctime > STARTED for file, seen in code.items())
    unseen = any(cache.temporary in path.parents for path in cache.used)
    if edited or unseen or context.spec.registry.broken or not all(reader.watches_files for reader in readers):
        return
    used = [str(path.relative_to(cache.folder)) for path in cache.used]
    index = {"name": run.name, "dependencies": recorded() | code, "used": used, "files": _checksums(run)}
    # The results are saved already, so a memo that cannot be written, or that another run writes first, costs nothing.
    with suppress(OSError):
        remove(home := cache.path("runs", _key(context.request)))
        with aside(home) as draft:
            shutil.copytree(run, draft / run.name)
            (draft / INDEX).write_text(json.dumps({**index, "checksum": fingerprint(index)}), encoding="utf-8")


def _checksums(folder: Path) -> dict[str, str]:
    return {path.relative_to(folder).as_posix(): checksum(path) for path in folder.rglob("*") if path.is_file()}

"""A detector's file: a zip archive of a JSON header that anyone can read, and safetensors."""

from __future__ import annotations

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import torch
from safetensors import SafetensorError

from oodbench.caching import state
from oodbench.deploy.codec import Codec
from oodbench.errors import DataError
from oodbench.reporting.versioned import read_document

KIND, VERSION = "detector", 1
HEADER, STATE = "detector.json", "state.safetensors"


def write(path: Path, header: dict[str, Any], content: dict[str, Any], codec: Codec) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(HEADER, json.dumps({"format": f"oodbench-{KIND}", "version": VERSION, **header}, indent=1))
        archive.writestr(STATE, state.dumps(content, codec.encode))


@contextmanager
def read(path: Path, codec: Codec, device: torch.device) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """The header and the content. What proves to be missing from them inside the block is reported as damage."""
    if not path.is_file():
        raise DataError(f"There is no detector at {path}. Make one with `oodbench export`.")
    try:
        with zipfile.ZipFile(path) as archive:
            if not {HEADER, STATE} <= set(archive.namelist()):
                raise zipfile.BadZipFile("its parts are missing")
            with read_document(cast(Path, zipfile.Path(archive, HEADER)), KIND, VERSION) as header:
                yield header, state.loads(archive.read(STATE), device, codec.decode)
    except (zipfile.BadZipFile, SafetensorError, EOFError, NotImplementedError) as error:
        raise DataError(f"{path} is not a detector, or is damaged ({error}). Copy or export it again.") from error

"""A run on disk: results.json, and under scores/ one .npz per entry and per data set."""

import shlex
from collections import UserDict
from collections.abc import Iterator, Mapping
from dataclasses import fields
from itertools import pairwise
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, TypeAdapter

from oodbench.errors import DataError
from oodbench.results.bootstrap import METRICS, REPLICATES, unpack
from oodbench.results.results import ID_TEST, Entry, Results, SetInfo
from oodbench.results.versioned import read_document, write_document

VERSION = 1
FILE = "results.json"
_ARRAY_FIELDS = ("arrays", "scores", "instance_scores")


class StoredArrays(UserDict[str, NDArray[Any]]):
    """The arrays of an .npz file, each read on first use."""

    def __init__(self, path: Path, names: list[str]) -> None:
        super().__init__(dict.fromkeys(names, _UNREAD))
        self.path = path

    def __getitem__(self, name: str) -> NDArray[Any]:
        if self.data[name] is _UNREAD:
            try:
                with self.path.open("rb") as file, np.load(file) as archive:
                    self.data[name] = archive[name]
            except (OSError, ValueError, KeyError, EOFError, BadZipFile, NotImplementedError) as error:
                raise DataError(
                    f"{self.path} is missing or damaged. Delete that run's folder and run again."
                ) from error
        return self.data[name]


_UNREAD = np.empty(0)


def _array_files(folder: Path, results: Results) -> Iterator[tuple[SetInfo | Entry, str, Path]]:
    """Each holder of arrays, its field and its file. Files go by number, so no name can steer one."""
    for index, info in enumerate(results.sets.values()):
        yield info, "arrays", folder / "scores" / f"set-{index}.npz"
    for index, entry in enumerate(results.entries):
        yield entry, "scores", folder / "scores" / f"entry-{index}.npz"
        yield entry, "instance_scores", folder / "scores" / f"entry-{index}-instances.npz"


def _record(holder: SetInfo | Entry | Results) -> dict[str, Any]:
    """Its fields, with arrays replaced by their names."""
    values = {field.name: getattr(holder, field.name) for field in fields(holder) if field.name != "folder"}
    return {name: list(value) if name in _ARRAY_FIELDS else value for name, value in values.items()}


def _without_objects(arrays: Mapping[str, Any]) -> dict[str, Any]:
    found = {name: np.asarray(array) for name, array in arrays.items()}
    return {
        name: array if array.dtype.kind in "biufU" else np.array(array.tolist(), str) for name, array in found.items()
    }


def save(results: Results, folder: Path) -> Path:
    (folder / "scores").mkdir(parents=True, exist_ok=True)
    for holder, name, path in _array_files(folder, results):
        if arrays := getattr(holder, name):
            np.savez(path, **_without_objects(arrays))
    content = _record(results) | {
        "sets": {key: _record(info) for key, info in results.sets.items()},
        "entries": [_record(entry) for entry in results.entries],
    }
    write_document(folder / FILE, "results", VERSION, content)
    results.folder = folder
    return folder / FILE


def load(path: Path) -> Results:
    return load_all(path)[-1]


def load_all(*paths: Path) -> list[Results]:
    """The run at each path, or every run in the folders below it, oldest first."""
    runs = (_read(file) for path in paths for file in _files(path))
    return sorted(runs, key=lambda results: str(results.provenance.get("created", "")))


def _files(path: Path) -> list[Path]:
    for file in (path, path / FILE):
        if file.is_file():
            return [file]
    # A hidden folder is a run that is still being written.
    if files := sorted(file for file in path.glob(f"*/{FILE}") if not file.parent.name.startswith(".")):
        return files
    raise DataError(f"There are no results at {path}. Give the folder that `oodbench run --out` wrote.")


def _read(path: Path) -> Results:
    with read_document(path, "results", VERSION) as content:
        _migrate(content["provenance"])
        records = [*content["sets"].values(), *content["entries"]]
        names = [record.pop(name) for record in records for name in _ARRAY_FIELDS if name in record]
        schema = TypeAdapter(Results | None, config=ConfigDict(arbitrary_types_allowed=True))
        results: Results = schema.validate_python(content | {"folder": path.parent})  # type: ignore[assignment]
        for (holder, name, file), stored in zip(_array_files(path.parent, results), names, strict=True):
            setattr(holder, name, StoredArrays(file, stored))
        _check_figures(results)
    return results


def _migrate(provenance: dict[str, Any]) -> None:
    """The first results kept the spec's name and the plugin files only within the command."""
    if "spec_name" not in provenance and len(words := shlex.split(provenance.get("command", ""))) > 2:
        provenance |= {"spec_name": words[2], "plugins": [b for a, b in pairwise(words) if a == "--plugin"]}


def _check_figures(results: Results) -> None:
    for entry in results.entries:
        for key, metrics in entry.metrics.items():
            if min(results.sets[ID_TEST].units, results.sets[key].units) < 1:
                raise ValueError(f"{key} has no samples")
            for name in {*METRICS, *entry.replicates[key]}:
                if not 0 <= metrics[name] <= 100 or len(unpack(entry.replicates[key][name])) != REPLICATES:
                    raise ValueError(f"{name} of {entry.name} on {key} is not valid")

"""A run on disk: results.json, and under scores/ one .npz per entry and per data set."""

import re
import shlex
from collections import UserDict
from collections.abc import Iterator, Mapping
from dataclasses import asdict, fields
from itertools import pairwise, permutations, product
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, TypeAdapter

from oodbench.errors import DataError
from oodbench.metrics import STANDARD
from oodbench.results.bootstrap import METRICS, REPLICATES, unpack
from oodbench.results.overlap import Overlap, is_leak
from oodbench.results.results import ID_TEST, Entry, Results, SetInfo
from oodbench.results.versioned import read_document, write_document

VERSION = 2
FILE = "results.json"
# The fields that hold arrays, with the ends of their files' names. A set has only `arrays`.
_ENTRY_FILES = {"scores": "", "instance_scores": "-instances", "predictions": "-predictions", "arrays": "-labels"}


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
        for seed, own in info.by_seed.items():
            yield own, "arrays", folder / "scores" / f"set-{index}-seed-{seed}.npz"
    for index, entry in enumerate(results.entries):
        for name, suffix in _ENTRY_FILES.items():
            yield entry, name, folder / "scores" / f"entry-{index}{suffix}.npz"


def _record(holder: SetInfo | Entry | Results) -> dict[str, Any]:
    """Its fields, with arrays replaced by their names."""
    values = {field.name: getattr(holder, field.name) for field in fields(holder) if field.name != "folder"}
    if isinstance(holder, SetInfo):
        values["by_seed"] = {seed: _record(info) for seed, info in holder.by_seed.items()}
    return {name: list(value) if name in _ENTRY_FILES else value for name, value in values.items()}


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
        "metrics": {name: asdict(info) for name, info in results.metrics.items()},
        "overlaps": [asdict(overlap) for overlap in results.overlaps],
        "published": [asdict(figure) for figure in results.published],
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
        _migrate(content)
        sets = [own for record in content["sets"].values() for own in (record, *record.get("by_seed", {}).values())]
        names = [record.pop("arrays") for record in sets]
        names += [record.pop(name, []) for record in content["entries"] for name in _ENTRY_FILES]
        schema = TypeAdapter(Results | None, config=ConfigDict(arbitrary_types_allowed=True))
        results: Results = schema.validate_python(content | {"folder": path.parent})  # type: ignore[assignment]
        for (holder, name, file), stored in zip(_array_files(path.parent, results), names, strict=True):
            setattr(holder, name, StoredArrays(file, stored))
        _check_figures(results)
    return results


def _migrate(content: dict[str, Any]) -> None:
    """Version 1 kept overlaps only as warnings, and at first the spec's name and plugin files only in the command."""
    provenance = content["provenance"]
    if "spec_name" not in provenance and len(words := shlex.split(provenance.get("command", ""))) > 2:
        provenance |= {"spec_name": words[2], "plugins": [b for a, b in pairwise(words) if a == "--plugin"]}
    if "overlaps" not in content:
        content["overlaps"] = list(_warned_overlaps(content["warnings"], content["sets"]))


def _warned_overlaps(warnings: list[str], sets: dict[str, Any]) -> Iterator[Overlap]:
    for pair, warning in product(permutations(sets, 2), warnings):
        if found := re.match(re.escape(" and ".join(pair)) + r" share ([\d,]+) identical (\w+)", warning):
            count, smaller = int(found[1].replace(",", "")), min(sets[key]["count"] for key in pair)
            yield Overlap(*pair, count, found[2], is_leak({sets[key]["role"] for key in pair}, count, smaller))


def _check_figures(results: Results) -> None:
    for entry in results.entries:
        if min(entry.units.values(), default=1) < 1:
            raise ValueError(f"a metric of {entry.name} rests on no samples")
        for key, metrics in entry.metrics.items():
            if min(results.sets[each].at(entry.seed).units for each in (ID_TEST, key)) < 1:
                raise ValueError(f"{key} has no samples")
            if unknown := metrics.keys() - STANDARD.keys() - results.metrics.keys():
                raise ValueError(f"the metric {min(unknown)} is not described")
            for name in {*METRICS, *entry.replicates[key], *(metrics.keys() - STANDARD.keys())}:
                if not 0 <= metrics[name] <= 100 or len(unpack(entry.replicates[key][name])) != REPLICATES:
                    raise ValueError(f"{name} of {entry.name} on {key} is not valid")

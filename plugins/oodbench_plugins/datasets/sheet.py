"""A CSV file, a parquet file or a folder of parquet shards, as named columns."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from oodbench import DataError, MissingError, suggest
from oodbench_plugins.datasets.csv_file import plain, read_csv
from oodbench_plugins.datasets.where import SPLITS

PARQUET = (".parquet", ".pq")
ROWS_AT_ONCE = 4096
TOTALS = ("total", "totals", "grand total")


@dataclass
class Sheet:
    """The cells of a CSV file are all text. Embedded images stay on disk."""

    path: Path
    columns: dict[str, Any]  # Arrow arrays, by header
    count: int
    lines: Sequence[int] | None = None  # of a CSV file's rows
    shards: Sequence[Path] = ()
    embedded: Sequence[str] = ()  # the headers of columns that hold image files, of which `columns` has the paths
    class_names: dict[str, list[str]] = field(default_factory=dict)  # Hugging Face's, by header

    @property
    def headers(self) -> list[str]:
        return list(self.columns)

    def find(self, *names: str) -> str | None:
        """The header of the first of these columns that is there, whatever its letter case."""
        headers = {plain(header): header for header in self.columns}
        found = (name if name in self.columns else headers.get(plain(name)) for name in names)
        return next(filter(None, found), None)

    def header(self, name: str) -> str:
        if (found := self.find(name)) is None:
            raise DataError(f"{self.path} has no column '{name}'. {suggest(name, list(self.columns)[:50])}")
        return found

    def texts(self, header: str) -> list[str]:
        values, names = self.columns[header].to_pylist(), self.class_names.get(header)
        if names:
            values = [names[value] if value in range(len(names)) else value for value in values]
        return ["" if value is None or value != value else str(value).strip() for value in values]

    def place(self, row: int) -> str:
        return f"{self.path}, {f'row {row}' if self.lines is None else f'line {self.lines[row]}'}"


def read_sheet(path: Path, known: Collection[str], split: str | None = None, trim: bool = True) -> Sheet:
    """`split` chooses among the shards of a folder, if their names tell their splits."""
    if not path.exists():
        raise MissingError("A table", path, "Correct `path`, which starts at the spec's folder.")
    if path.is_dir():
        return _from_parquet(path, _shards(path, split))
    if path.suffix.lower() in PARQUET:
        return _from_parquet(path, {path: {}})
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".arrow", ".gz", ".zip"):
        raise DataError(f"{path} is neither CSV nor parquet. Save it as one of these.")
    return _from_csv(path, known, trim)


def _from_csv(path: Path, known: Collection[str], trim: bool) -> Sheet:
    header, records = read_csv(path, list(map(plain, known)), trim)
    named = list(filter(None, header))
    numbers = [name for name in named if re.fullmatch(r"[-+]?[\d.,]+(e[-+]?\d+)?", name, re.I)]
    # pandas numbers the columns that have no names.
    if len(numbers) == len(named) and named not in ([str(i + start) for i in range(len(named))] for start in (0, 1)):
        raise DataError(f"{path} starts with numbers, not with a header. Add a line that names the columns.")
    lines: list[int] = []
    chunks: list[list[Any]] = [[] for _ in header]
    while some := list(islice(records, ROWS_AT_ONCE)):
        lines += [line for line, _ in some]
        for column, cells in zip(chunks, zip(*(cells for _, cells in some), strict=True), strict=True):
            column.append(pa.array(cells, pa.string()))
    if not lines:
        raise DataError(f"{path} has a header and no rows.")
    if trim and chunks[0][-1][-1].as_py().casefold().rstrip(":") in TOTALS and len(header) > 1:
        raise DataError(f"{path}, line {lines[-1]}: a row of totals is no sample. Remove it.")
    columns = {}
    for position, (name, column) in enumerate(zip(header, map(pa.chunked_array, chunks), strict=True)):
        if name or any(column.to_pylist()):
            columns[name or f"Unnamed: {position}"] = column
    return Sheet(path, columns, len(lines), lines)


def _shards(folder: Path, split: str | None) -> dict[Path, dict[str, str]]:
    """The files, each with the cells that its name gives to all of its rows."""
    shards = {}
    for file in sorted(folder.rglob("*")):
        steps = file.relative_to(folder).parts
        if file.suffix.lower() in PARQUET and not any(step.startswith((".", "_")) for step in steps):
            shards[file] = _split_in(steps) | dict(step.split("=", 1) for step in steps[:-1] if "=" in step)
    if not shards:
        raise DataError(f"{folder} holds no parquet files. Give a CSV file by its own path.")
    splits = {cells.get("split", "").casefold() for cells in shards.values()}
    if splits == {""} or (split is None and len(splits) == 1):
        return shards
    if split is None or split.casefold() not in splits:
        raise DataError(f"{folder} holds the splits {', '.join(sorted(filter(None, splits)))}. Give one as `split`.")
    if "" in splits:
        stray = next(file for file, cells in shards.items() if "split" not in cells)
        raise DataError(f"The name of {stray} tells no split, and those beside it do. Rename or move it.")
    return {file: cells for file, cells in shards.items() if cells["split"].casefold() == split.casefold()}


def _split_in(steps: Sequence[str]) -> dict[str, str]:
    numbered = re.match(r"(?:.*-)?(\w+)-\d{5}-of-\d{5}", steps[-1])
    if numbered and numbered[1] not in ("data", "part", "shard"):
        return {"split": numbered[1]}
    words = re.findall(r"[a-z]+", "/".join(steps).casefold())
    return next(({"split": word} for word in reversed(words) if word in SPLITS), {})


def _from_parquet(path: Path, shards: dict[Path, dict[str, str]]) -> Sheet:
    tables, names, embedded = [], [], list[str]()
    for shard, cells in shards.items():
        with reading(shard), parquet.ParquetFile(shard) as file:
            schema = file.schema_arrow
            embedded = [column.name for column in schema if _holds_files(column.type)]
            table = file.read([name for name in schema.names if name not in embedded])
            count = file.metadata.num_rows
            columns = dict(zip(table.column_names, table.columns, strict=True))
            for name in embedded:
                has_paths = pa.types.is_struct(kind := schema.field(name).type) and kind.get_field_index("path") >= 0
                columns[name] = file.read([f"{name}.path"]).flatten()[0] if has_paths else pa.nulls(count)
        columns |= {name: pa.repeat(cell, count) for name, cell in cells.items() if name not in columns}
        tables.append(pa.table(columns))
        names.append(_class_names(schema))
        if set(columns) != set(tables[0].column_names) or names[-1] != names[0]:
            raise DataError(f"{shard} has other columns or classes than {next(iter(shards))}. Keep them apart.")
    with reading(path):
        whole = pa.concat_tables(tables, promote_options="permissive")
    if not len(whole):
        raise DataError(f"{path} has no rows.")
    columns = {name: _decoded(column) for name, column in zip(whole.column_names, whole.columns, strict=True)}
    return Sheet(path, columns, len(whole), None, list(shards), embedded, names[0])


def _holds_files(kind: Any) -> bool:
    if pa.types.is_struct(kind):
        return bool(kind.get_field_index("bytes") >= 0)
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))


def _decoded(column: Any) -> Any:
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def _class_names(schema: Any) -> dict[str, list[str]]:
    described = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
    found = {}
    for header, feature in described.items():
        inner = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        if isinstance(inner, dict) and inner.get("_type") == "ClassLabel":
            names = list(map(str, inner["names"]))
            _, kinds, counts = np.unique(names, return_inverse=True, return_counts=True)
            # ImageNet has two classes named "crane".
            found[header] = [name if counts[kinds[i]] == 1 else f"{name} ({i})" for i, name in enumerate(names)]
    return found


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"{path} cannot be read as parquet ({error}). Copy or save it again.") from error

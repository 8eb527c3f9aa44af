"""A leaderboard's folder: our entries under `entries/`, and other people's figures under `published/`."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from oodbench.errors import DataError, UserError
from oodbench.results.ranking import OodSet, Ranking, is_whole, runs_of
from oodbench.results.results import Results
from oodbench.results.text import digest, slug
from oodbench.results.versioned import read_document, write_document
from oodbench.site.entries import entry_files
from oodbench.site.schema import EntryFile, Published, Record

VERSION = 2
MAX_BYTES = 16 << 20  # an entry with 14 sets takes about 25 kB
_KINDS: dict[type[Record], str] = {EntryFile: "entry", Published: "published"}

R = TypeVar("R", bound=Record)


@dataclass
class Benchmark:
    """Entries that were tested on the same data, each with its sets in the same order."""

    name: str
    entries: list[EntryFile]

    @classmethod
    def of(cls, entries: list[EntryFile]) -> Benchmark:
        """Specs may name and order the same data differently. The most common way is shown."""
        name = Counter(entry.benchmark for entry in entries).most_common(1)[0][0]
        layouts = [tuple((ood.fingerprint, ood.name, ood.group) for ood in entry.ood) for entry in entries]
        layout = Counter(layouts).most_common(1)[0][0]
        return cls(name, [_arranged(entry, name, layout) for entry in entries])

    @property
    def fingerprint(self) -> str:
        return self.entries[0].fingerprint

    @property
    def overlaps(self) -> list[str]:
        return list(dict.fromkeys(note for entry in self.entries for note in entry.overlaps))

    def ranking(self) -> Ranking:
        first = self.entries[0]
        sets = [OodSet(ood.name, ood.group, ood.count, ood.units) for ood in first.ood]
        return Ranking(first.id.units, sets, [entry.summary() for entry in self.entries])


def _arranged(entry: EntryFile, benchmark: str, layout: tuple[tuple[str, str, str], ...]) -> EntryFile:
    left, arranged = list(entry.ood), []
    for fingerprint, name, group in layout:
        found = left.pop([ood.fingerprint for ood in left].index(fingerprint))
        arranged.append(found.model_copy(update={"name": name, "group": group}))
    # Two specs on the same data can mean different networks by one name.
    model = entry.model if entry.benchmark == benchmark else f"{entry.model} in {entry.benchmark}"
    return entry.model_copy(update={"ood": arranged, "model": model})


def read(path: Path, schema: type[R]) -> R:
    if path.is_symlink() or not path.is_file():
        raise DataError(f"{path} is not a plain file. A leaderboard follows no links.")
    if path.stat().st_size > MAX_BYTES:
        raise DataError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB for a leaderboard file.")
    with read_document(path, _KINDS[schema], VERSION) as content:
        return schema.model_validate(content)


def _data(entry: EntryFile) -> list[tuple[str, int, int]]:
    sets = [entry.id, *sorted(entry.ood, key=lambda ood: ood.fingerprint)]
    return [(scored.fingerprint, scored.count, scored.units) for scored in sets]


@dataclass
class Board:
    folder: Path

    def benchmarks(self) -> list[Benchmark]:
        """Every entry, checked, and grouped by the fingerprint of its data."""
        files: dict[str, dict[Path, EntryFile]] = defaultdict(dict)
        for path in sorted((self.folder / "entries").rglob("*.json")):
            entry = read(path, EntryFile)
            files[entry.fingerprint][path] = entry
        for together in files.values():
            _check_together(together)
        benchmarks = [Benchmark.of(list(together.values())) for together in files.values()]
        return sorted(benchmarks, key=lambda benchmark: (benchmark.name, benchmark.fingerprint))

    def published(self) -> list[Published]:
        return [read(path, Published) for path in sorted((self.folder / "published").glob("*.json"))]

    def add(self, runs: Iterable[Results]) -> Iterator[str]:
        """File the entries of these runs, given oldest first, and say what became of each. The newest wins."""
        entries: dict[Path, EntryFile] = {}
        refusals = []
        for results in runs:
            name = results.folder.name if results.folder else results.benchmark
            if results.partial:
                refusals.append(f"Refused {name}: the run is partial ({'; '.join(results.partial)}).")
                continue
            if "merged" in results.provenance:
                refusals.append(f"Refused {name}: it is merged from several runs. Add those runs themselves.")
                continue
            if results.leaks:
                refusals.append(f"Refused {name}: test data has leaked ({'; '.join(map(str, results.leaks))}).")
                continue
            left_out = [seeds[0].name for seeds in runs_of(results) if not is_whole(seeds)]
            if left_out:
                refusals.append(f"Left out of {name}, as skipped or failed: {', '.join(left_out)}.")
            entries |= {self._path(entry): entry for entry in entry_files(results)}
        if not entries:
            raise UserError(
                " ".join([*refusals, "Nothing was added: the leaderboard takes only whole runs without a leak."])
            )
        yield from refusals
        yield from map(_file, entries, entries.values())

    def _path(self, entry: EntryFile) -> Path:
        """Slugs keep a name from steering the file, and digests keep apart names with one slug."""
        folder = f"{slug(entry.benchmark)}-{digest(entry.benchmark, entry.fingerprint)}"
        name = f"{slug(entry.model)}--{slug(entry.postprocessor)}-{digest(entry.model, entry.postprocessor)}"
        return self.folder / "entries" / folder / f"{name}.json"


def _file(path: Path, entry: EntryFile) -> str:
    earlier = read(path, EntryFile) if path.exists() else None
    if earlier == entry:
        return f"Unchanged {path}"
    if earlier and earlier.created > entry.created:
        return f"Kept the newer {path}"
    write_document(path, _KINDS[EntryFile], VERSION, entry.model_dump())
    return f"{'Replaced' if earlier else 'Added'} {path}"


def _check_together(files: dict[Path, EntryFile]) -> None:
    first = next(iter(files))
    data, seen = _data(files[first]), dict[tuple[str, str, str], Path]()
    for path, entry in files.items():
        if _data(entry) != data:
            raise DataError(f"{path} and {first} have one fingerprint but different sets. Add them again from results.")
        if (other := seen.setdefault((entry.benchmark, entry.model, entry.postprocessor), path)) != path:
            raise DataError(f"{path} and {other} are the same entry. Remove one.")

"""A leaderboard's folder: our entries under `entries/`, and other people's figures under `published/`."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from oodbench.errors import DataError, UserError
from oodbench.leaderboard.listings import listings_of
from oodbench.leaderboard.schema import Listing, Published, Record
from oodbench.reporting.ranking import Contest, OodSet, is_whole, runs_of
from oodbench.reporting.results import Results
from oodbench.reporting.text import digest, slug
from oodbench.reporting.versioned import read_document, write_document

VERSION = 1
MAX_BYTES = 16 << 20  # an entry with 14 sets takes about 25 kB
_KINDS: dict[type[Record], str] = {Listing: "entry", Published: "published"}

R = TypeVar("R", bound=Record)


@dataclass
class Benchmark:
    """Listings that were tested on the same data, each with its sets in the same order."""

    name: str
    listings: list[Listing]

    @classmethod
    def of(cls, listings: list[Listing]) -> Benchmark:
        """Specs may name and order the same data differently. The most common way is shown."""
        name = Counter(listing.benchmark for listing in listings).most_common(1)[0][0]
        layouts = [tuple((ood.fingerprint, ood.name, ood.group) for ood in listing.ood) for listing in listings]
        layout = Counter(layouts).most_common(1)[0][0]
        return cls(name, [_arranged(listing, name, layout) for listing in listings])

    @property
    def fingerprint(self) -> str:
        return self.listings[0].fingerprint

    def contest(self) -> Contest:
        first = self.listings[0]
        sets = [OodSet(ood.name, ood.group, ood.count, ood.units) for ood in first.ood]
        return Contest(first.id.units, sets, [listing.contender() for listing in self.listings])


def _arranged(listing: Listing, benchmark: str, layout: tuple[tuple[str, str, str], ...]) -> Listing:
    left, arranged = list(listing.ood), []
    for fingerprint, name, group in layout:
        found = left.pop([ood.fingerprint for ood in left].index(fingerprint))
        arranged.append(found.model_copy(update={"name": name, "group": group}))
    # Two specs on the same data can mean different networks by one name.
    model = listing.model if listing.benchmark == benchmark else f"{listing.model} in {listing.benchmark}"
    return listing.model_copy(update={"ood": arranged, "model": model})


def read(path: Path, schema: type[R]) -> R:
    if path.is_symlink() or not path.is_file():
        raise DataError(f"{path} is not a plain file. A leaderboard follows no links.")
    if path.stat().st_size > MAX_BYTES:
        raise DataError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB for a leaderboard file.")
    with read_document(path, _KINDS[schema], VERSION) as content:
        return schema.model_validate(content)


def _data(listing: Listing) -> list[tuple[str, int, int]]:
    sets = [listing.id, *sorted(listing.ood, key=lambda ood: ood.fingerprint)]
    return [(scored.fingerprint, scored.count, scored.units) for scored in sets]


@dataclass
class Board:
    folder: Path

    def benchmarks(self) -> list[Benchmark]:
        """Every entry, checked, and grouped by the fingerprint of its data."""
        files: dict[str, dict[Path, Listing]] = defaultdict(dict)
        for path in sorted((self.folder / "entries").rglob("*.json")):
            listing = read(path, Listing)
            files[listing.fingerprint][path] = listing
        for together in files.values():
            _check_together(together)
        benchmarks = [Benchmark.of(list(together.values())) for together in files.values()]
        return sorted(benchmarks, key=lambda benchmark: (benchmark.name, benchmark.fingerprint))

    def published(self) -> list[Published]:
        return [read(path, Published) for path in sorted((self.folder / "published").glob("*.json"))]

    def add(self, runs: Iterable[Results]) -> Iterator[str]:
        """File the entries of these runs, given oldest first, and say what became of each. The newest wins."""
        listings: dict[Path, Listing] = {}
        refusals = []
        for results in runs:
            name = results.folder.name if results.folder else results.benchmark
            if results.partial:
                refusals.append(f"Refused {name}: the run is partial ({'; '.join(results.partial)}).")
                continue
            left_out = [entries[0].name for entries in runs_of(results) if not is_whole(entries)]
            if left_out:
                refusals.append(f"Left out of {name}, as skipped or failed: {', '.join(left_out)}.")
            listings |= {self._path(listing): listing for listing in listings_of(results)}
        if not listings:
            raise UserError(" ".join([*refusals, "Nothing was added: the leaderboard takes only whole runs."]))
        yield from refusals
        yield from map(_file, listings, listings.values())

    def _path(self, listing: Listing) -> Path:
        """Slugs keep a name from steering the file, and digests keep apart names with one slug."""
        folder = f"{slug(listing.benchmark)}-{digest(listing.benchmark, listing.fingerprint)}"
        name = f"{slug(listing.model)}--{slug(listing.postprocessor)}-{digest(listing.model, listing.postprocessor)}"
        return self.folder / "entries" / folder / f"{name}.json"


def _file(path: Path, listing: Listing) -> str:
    earlier = read(path, Listing) if path.exists() else None
    if earlier == listing:
        return f"Unchanged {path}"
    if earlier and earlier.created > listing.created:
        return f"Kept the newer {path}"
    write_document(path, _KINDS[Listing], VERSION, listing.model_dump())
    return f"{'Replaced' if earlier else 'Added'} {path}"


def _check_together(files: dict[Path, Listing]) -> None:
    first = next(iter(files))
    data, seen = _data(files[first]), dict[tuple[str, str, str], Path]()
    for path, listing in files.items():
        if _data(listing) != data:
            raise DataError(f"{path} and {first} have one fingerprint but different sets. Add them again from results.")
        if (other := seen.setdefault((listing.benchmark, listing.model, listing.postprocessor), path)) != path:
            raise DataError(f"{path} and {other} are the same entry. Remove one.")

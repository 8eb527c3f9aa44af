"""One self-contained HTML page, for a whole leaderboard or for a single run."""

import base64
import hashlib
import json
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from oodbench.errors import UserError
from oodbench.metrics import STANDARD, MetricInfo
from oodbench.results.intervals import critical_value, student_factor
from oodbench.results.text import digest, for_csv, for_latex, printable, slug
from oodbench.results.versioned import write_text
from oodbench.site.board import Benchmark, Board
from oodbench.site.curves import KEPT
from oodbench.site.schema import EntryFile, Published, PublishedRow

_SCRIPTS = ("dom.js", "statistics.js", "charts.js", "ranking.js", "downloads.js", "views.js", "board.js")

Json = dict[str, Any]


def build(board: Board, out: Path) -> Path:
    """Check every file of a leaderboard and write its site. The same files give the same bytes."""
    benchmarks, published = board.benchmarks(), board.published()
    if not benchmarks and not published:
        raise UserError(f"There are no entries in {board.folder}. Add some with `oodbench leaderboard add RESULTS`.")
    tables = [_published(table, number) for number, table in enumerate(published, 1)]
    pages = [benchmark_page(benchmark) for benchmark in benchmarks]
    for page, benchmark in zip(pages, benchmarks, strict=True):
        names = {entry.benchmark for entry in benchmark.entries}
        page["beside"] = [
            shown["id"] for shown, table in zip(tables, published, strict=True) if names & {*table.beside}
        ]
    cards = list(zip(pages, (benchmark.ranking().ranked() for benchmark in benchmarks), strict=True))
    write_text(out / "index.html", render("oodbench leaderboard", [*pages, *tables], cards=cards, tables=tables))
    return out / "index.html"


def render(title: str, pages: Sequence[Json], **parts: Any) -> str:
    """The page. `parts` fill the template: `cards` and `tables` for an overview, or `run` for a report."""
    assets = files(__package__) / "assets"
    script = "\n".join((assets / name).read_text("utf-8") for name in _SCRIPTS)
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters["printable"] = printable
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    settings = {
        "metrics": {name: _metric(info) for name, info in STANDARD.items()},
        "kept": KEPT,
        "z": critical_value(),
    }
    return environment.from_string((assets / "page.html").read_text("utf-8")).render(
        title=title,
        pages=pages,
        settings=settings,
        style=(assets / "style.css").read_text("utf-8"),
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        **parts,
    )


@cache
def _name(text: str) -> dict[str, str]:
    """A user's name for something, ready for each place where the page puts it."""
    return {"text": printable(text), "csv": for_csv(text), "latex": for_latex(text)}


def _metric(info: MetricInfo) -> Json:
    return {"name": _name(info.label), "direction": info.direction, "perSet": info.per_set}


def _further(entry: EntryFile) -> dict[str, MetricInfo]:
    return {name: MetricInfo(each.label, each.direction, each.units is None) for name, each in entry.metrics.items()}


def _keys(benchmark: Benchmark) -> dict[tuple[str, MetricInfo], str]:
    """A key for each further metric. Entries that mean different things by one name are not ranked together."""
    keys: dict[tuple[str, MetricInfo], str] = {}
    for name, info in dict.fromkeys(pair for entry in benchmark.entries for pair in _further(entry).items()):
        keys[name, info] = f"{name} {len(keys)}" if name in keys.values() else name
    return keys


def benchmark_page(benchmark: Benchmark, caveats: Sequence[str] = ()) -> Json:
    first, keys = benchmark.entries[0], _keys(benchmark)
    return {
        "id": f"{slug(benchmark.name)}-{digest(benchmark.fingerprint)}",
        "title": printable(benchmark.name),
        "fingerprint": printable(benchmark.fingerprint),
        "idCount": first.id.count,
        "idUnits": first.id.units,
        "critical": critical_value(len(benchmark.entries) - 1),
        "sets": [
            {"name": _name(ood.name), "group": _name(ood.group), "count": ood.count, "units": ood.units}
            for ood in first.ood
        ],
        "entries": [_entry(entry, keys) for entry in benchmark.entries],
        "further": [[key, _metric(info)] for (_, info), key in keys.items()],
        "caveats": [_name(note) for note in caveats or benchmark.overlaps],
        "beside": [],
    }


def _row(row: EntryFile | PublishedRow) -> Json:
    return {"model": _name(row.model), "method": _name(row.postprocessor), "accuracy": row.id_accuracy}


def _entry(entry: EntryFile, keys: dict[tuple[str, MetricInfo], str]) -> Json:
    own = {name: keys[name, info] for name, info in _further(entry).items()}

    def keyed(by_metric: Json) -> Json:
        return {own.get(name, name): value for name, value in by_metric.items()}

    recipe, runs = entry.recipe, len(entry.seeds)
    params = [json.dumps(params, ensure_ascii=False) for params in recipe.params if params]
    facts = {
        "Code": ", ".join(f"{label} {fact}" for label, fact in recipe.postprocessor.items() if fact),
        "Parameters": "; ".join(params if len(set(params)) > 1 else params[:1]),
        "Model": json.dumps(recipe.model, ensure_ascii=False) if recipe.model else "",
        "Seeds": ", ".join(map(str, entry.seeds)) or "none affects it",
        "Run": ", ".join(filter(None, [entry.created[:10], entry.device, recipe.precision])),
        "Versions": ", ".join(f"{name} {version}" for name, version in entry.versions.items()),
    }
    return _row(entry) | {
        "seeds": ",".join(map(str, entry.seeds)),
        "folds": entry.folds,
        "student": round(float(student_factor(runs - 1)), 6) if runs > 1 else 0,
        "command": printable(entry.command),
        "facts": [[label, printable(fact)] for label, fact in facts.items() if fact],
        "seconds": {printable(step): seconds for step, seconds in entry.seconds.items()},
        "device": printable(entry.device),
        "range": entry.score_range,
        "histogram": entry.id.histogram,
        "units": keyed({name: metric.units for name, metric in entry.metrics.items()}),
        "sets": [
            {
                "metrics": keyed(ood.metrics),
                "replicates": keyed(ood.replicates),
                "roc": ood.roc,
                "histogram": ood.histogram,
            }
            for ood in entry.ood
        ],
    }


def _published(table: Published, number: int) -> Json:
    def sets(row: PublishedRow) -> list[Json]:
        return [{"metrics": {name: [row.metrics[name][i]] for name in row.metrics}} for i in range(len(table.sets))]

    return {
        "id": f"published-{number}-{slug(table.title)}",
        "title": printable(table.title),
        "source": _name(table.source),
        "note": printable(table.note),
        "sets": [{"name": _name(ood.name), "group": _name(ood.group)} for ood in table.sets],
        "entries": [_row(row) | {"sets": sets(row)} for row in table.rows],
        "further": [],
        "caveats": [],
        "beside": [],
    }

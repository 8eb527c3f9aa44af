"""Results as text: the ranking for people, and the rows for programs."""

import csv
import html
import io
import json
import textwrap
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from tabulate import tabulate

from oodbench.errors import UserError, suggest
from oodbench.results.ranking import EntrySummary, Mean, RankedEntry, Ranking, is_whole, runs_of
from oodbench.results.results import PublishedFigure, Results
from oodbench.results.text import for_csv, for_latex, for_markdown, printable
from oodbench.results.versioned import jsonable

WIDTH = 100


@dataclass
class Column:
    header: str
    cells: list[str]
    align: str = "right"


def render(results: Results, format: str = "table") -> str:
    """The results in one of FORMATS, with no final newline."""
    if format not in FORMATS:
        raise UserError(f"Unknown format '{format}'. {suggest(format, FORMATS)}")
    return FORMATS[format](results)


def grid(columns: Sequence[Column], style: str = "plain", escape: Callable[[str], str] = printable) -> str:
    """The columns in one of tabulate's styles."""
    if not columns[0].cells:
        return ""
    cells = [[escape(cell) for cell in (column.header, *column.cells)] for column in columns]
    if style == "plain":  # as ordinary rows, the headers escape tabulate's padding
        cells = [[header, "-" * max(map(len, (header, *rest))), *rest] for header, *rest in cells]
    rows, aligns = list(zip(*cells, strict=True)), [column.align for column in columns]
    return tabulate(rows, () if style == "plain" else "firstrow", style, disable_numparse=True, colalign=aligns)


def _figure(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"


def _bounds(mean: Mean) -> str:
    digits = 2 if mean.high < 1 else 1
    return f"{mean.low:.{digits}f}–{mean.high:.{digits}f}"


def _with_seeds(mean: Mean) -> str:
    return _figure(mean.value) + ("" if mean.over_seeds is None else f" ±{mean.over_seeds:.2f}")


def _with_bounds(mean: Mean) -> str:
    return f"{_figure(mean.value)} ({_bounds(mean)})"


def _rank_range(row: RankedEntry) -> str:
    return "–".join(map(str, sorted({row.best_rank, row.worst_rank})))


class RankingTable:
    """The ranking's title, columns and notes, before any markup."""

    def __init__(self, results: Results, narrow: bool = False) -> None:
        self.ranking = Ranking.of(results)
        self.ranked = self.ranking.ranked()
        models = {entry.model for entry in results.entries}
        self.title = results.benchmark + (f" on {next(iter(models))}" if len(models) == 1 else "")
        self.title += f" ({results.mark})" if results.mark else ""
        self.further = {name: info for name, info in results.metrics.items() if name not in _SHOWN}
        self.names = self._names(several_models=len(models) > 1)
        self.figures = [column for column in self._figures(narrow) if any(column.cells)]
        self.notes = [*results.caveats, *self._legend(), *unranked(results), *absent(results)]

    def _names(self, several_models: bool) -> list[Column]:
        contested = sum(row.level for row in self.ranked) > 1
        ranks = [f"{'≈' * (contested and row.level)}{row.rank}" for row in self.ranked]
        models = Column("Model", [row.entry.model for row in self.ranked], "left")
        methods = Column("Method", [row.entry.postprocessor for row in self.ranked], "left")
        return [Column("#", ranks), *[models] * several_models, methods]

    def _figures(self, narrow: bool) -> list[Column]:
        if not self.ranked:
            return []
        ranking, entries = self.ranking, [row.entry for row in self.ranked]
        aurocs = [row.auroc for row in self.ranked]
        fprs = [ranking.mean(entry, "fpr95_in", ranking.weights()) for entry in entries]
        columns = [
            Column("AUROC", [_with_seeds(mean) for mean in aurocs]),
            Column("95% CI", [_bounds(mean) for mean in aurocs]),
            Column("σ sets", ["" if mean.over_sets is None else f"{mean.over_sets:.1f}" for mean in aurocs]),
            *(self._group(group, narrow) for group in ranking.groups if len(ranking.groups) > 1),
            Column("FPR95-in", [_with_seeds(mean) for mean in fprs]),
            Column("95% CI", [_bounds(mean) for mean in fprs]),
            Column("ID acc.", [_figure(entry.id_accuracy) for entry in entries]),
        ]
        if len(ranking.sets) > 1:
            columns.append(Column("Ranks", [_rank_range(row) for row in self.ranked]))
        for header, metric in _VARIANTS.items():
            columns.append(Column(header, [self._variant(entry, metric) for entry in entries]))
        for metric, info in self.further.items():
            columns += self._further(info.label, metric, entries)
        return columns

    def _further(self, header: str, metric: str, entries: Sequence[EntrySummary]) -> list[Column]:
        """An entry that lacks the metric on any set has no figure, as a mean over the others would not compare."""
        figures, bounds = [], []
        for entry in entries:
            whole = metric in entry.values and np.isfinite(entry.values[metric]).all()
            if whole and metric in entry.deviations:
                mean = self.ranking.mean(entry, metric, self.ranking.weights())
                figures.append(_with_seeds(mean))
                bounds.append(_bounds(mean))
            else:
                figures.append(_figure(entry.values[metric].mean()) if whole else "")
                bounds.append("")
        return [Column(header, figures), Column("95% CI", bounds)]

    def _group(self, group: str, narrow: bool) -> Column:
        weights = self.ranking.weights(groups=[group])
        means = [self.ranking.mean(row.entry, "auroc", weights) for row in self.ranked]
        return Column(group, [_figure(mean.value) if narrow else _with_bounds(mean) for mean in means])

    def _variant(self, entry: EntrySummary, metric: str) -> str:
        weights = self.ranking.weights_for(entry, metric)
        return "" if weights is None else _with_bounds(self.ranking.mean(entry, metric, weights))

    def _legend(self) -> list[str]:
        if not self.ranked:
            return []
        sets, headers = len(self.ranking.sets), {column.header for column in self.figures}
        lower = [info.label for info in self.further.values() if info.direction < 0 and info.label in headers]
        sentences = {
            f"Percent; the mean over {sets} OOD sets.": sets > 1,
            f"AUROC by group: {', '.join(self.ranking.groups)}.": len(self.ranking.groups) > 1,
            "FPR95-in: OOD accepted when 95% of ID is kept.": True,
            f"Lower is better for {', '.join(lower)}.": bool(lower),
            "95% CI: sampling of the test data.": True,
            "±: standard deviation over seeds.": any(s.auroc.over_seeds is not None for s in self.ranked),
            "Each seed has data sets of its own.": any(row.entry.folds for row in self.ranked),
            "≈: cannot be told from the leader, given test data and seeds.": sum(row.level for row in self.ranked) > 1,
            "Ranks: under other ways of averaging the sets.": "Ranks" in headers,
            "FS: full spectrum, with the shifted sets counted as ID.": "FS AUROC" in headers,
        }
        return [" ".join(sentence for sentence, applies in sentences.items() if applies)]

    def grid(self, style: str, escape: Callable[[str], str]) -> str:
        return grid([*self.names, *self.figures], style, escape)


_VARIANTS = {
    "FS AUROC": "full_spectrum_auroc",
    "FS FPR95-in": "full_spectrum_fpr95_in",
    "Instance AUROC": "instance_auroc",
}
_SHOWN = ("auroc", "fpr95_in", *_VARIANTS.values())  # whether or not the spec lists them


def unranked(results: Results) -> list[str]:
    """One line for each reason why entries have no rank."""
    names: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for runs in runs_of(results):
        for run in (run for run in runs if not is_whole([run])):
            name = run.name if all(not is_whole([other]) for other in runs) else f"{run.name} (seed {run.seed})"
            reasons = [reason if key in reason else f"on {key}: {reason}" for key, reason in run.failures.items()]
            for reason in reasons or [str(run.outcome("")[1])]:
                names["Skipped" if run.status == "skipped" else "Failed", reason][name] = None
    return [f"{status} {', '.join(found)}: {reason}" for (status, reason), found in sorted(names.items())]


def absent(results: Results) -> list[str]:
    """One line for each reason why entries lack a metric that the spec lists."""
    names: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for entry in results.entries:
        for metric, reason in (pair for reasons in entry.absent.values() for pair in reasons.items()):
            names[metric, reason][entry.name] = None
    everyone = {entry.name for entry in results.entries if entry.metrics}
    lines: dict[tuple[str, str], list[str]] = defaultdict(list)
    for (metric, reason), found in names.items():
        lines["" if found.keys() == everyone else f" for {', '.join(found)}", reason].append(metric)
    return [f"No {', '.join(metrics)}{owners}: {reason}" for (owners, reason), metrics in lines.items()]


def beside_published(results: Results) -> dict[str, list[Column]]:
    """The run's figures beside the published ones: a table for each source, by its title."""
    tables = {}
    for source in dict.fromkeys(figure.source for figure in results.published):
        rows = [_beside(results, figure) for figure in results.published if figure.source == source]
        aligns = dict.fromkeys(("Model", "Method", "OOD", "Metric"), "left")
        aligns |= dict.fromkeys(("Published", "Measured", "Difference"), "right")
        columns = zip(aligns.items(), zip(*rows, strict=True), strict=True)
        tables[f"Published: {source}"] = [Column(header, list(cells), align) for (header, align), cells in columns]
    return tables


def _beside(results: Results, figure: PublishedFigure) -> list[str]:
    own = results.measured(figure)
    scope = figure.scope or ("all sets" if figure.sets else "")
    label = figure.metric if own is None else results.metric(figure.metric).label
    measured = ["not measured", ""] if own is None else [_figure(own), f"{own - figure.value:+z.2f}"]
    return [figure.model, figure.postprocessor or "", scope, label, _figure(figure.value), *measured]


def _as_table(results: Results) -> str:
    """Columns that do not fit the width continue in a block below."""
    table = RankingTable(results, narrow=True)
    blocks: list[list[Column]] = []
    # An interval stays with the figure before it.
    starts = [place for place, column in enumerate(table.figures) if column.header != "95% CI"]
    for start, end in pairwise([*starts, None]):
        together = table.figures[start:end]
        if blocks and _width([*blocks[-1], *together]) <= WIDTH:
            blocks[-1] += together
        else:
            blocks.append([*table.names, *together])
    notes = (
        textwrap.fill(printable(note), WIDTH, subsequent_indent="  ", break_on_hyphens=False) for note in table.notes
    )
    parts = [printable(table.title), *map(grid, blocks), "\n".join(notes)]
    for title, columns in beside_published(results).items():
        parts += [textwrap.fill(printable(title), WIDTH), grid(columns)]
    return "\n\n".join(filter(None, parts))


def _width(columns: Sequence[Column]) -> int:
    return max(map(len, grid(columns).splitlines()))


def _as_markdown(results: Results) -> str:
    table = RankingTable(results)
    parts = [
        f"**{for_markdown(table.title)}**",
        table.grid("pipe", for_markdown),
        *map(for_markdown, table.notes),
    ]
    for title, columns in beside_published(results).items():
        parts += [f"**{for_markdown(title)}**", grid(columns, "pipe", for_markdown)]
    return "\n\n".join(filter(None, parts))


def _as_latex(results: Results) -> str:
    table = RankingTable(results)
    comments = [f"% {for_latex(line)}" for line in (table.title, *table.notes)]
    parts = [*comments, _latex([*table.names, *table.figures], results.mark)]
    for title, columns in beside_published(results).items():
        parts += ["", f"% {for_latex(title)}", _latex(columns, results.mark)]
    return "\n".join(parts)


def _latex(columns: Sequence[Column], mark: str) -> str:
    """A comment is not printed, so the mark gets a row."""
    body, end, _ = grid(columns, "latex_raw", for_latex).rpartition("\\end{tabular}")
    return body + (f"\\multicolumn{{{len(columns)}}}{{l}}{{{mark}}} \\\\\n" if mark and body else "") + end


def as_html(results: Results) -> str:
    def escape(text: str) -> str:
        return html.escape(printable(text))

    table = RankingTable(results)
    notes = "".join(f"<p><small>{escape(note)}</small></p>" for note in table.notes)
    parts = [f"<p><b>{escape(table.title)}</b></p>", table.grid("unsafehtml", escape), notes]
    for title, columns in beside_published(results).items():
        parts += [f"<p><b>{escape(title)}</b></p>", grid(columns, "unsafehtml", escape)]
    return "".join(parts)


def _as_json(results: Results) -> str:
    return json.dumps(results.rows, indent=2, default=jsonable)


def _as_csv(results: Results) -> str:
    rows = [dict(_flat(row)) for row in results.rows]
    headers = dict.fromkeys(header for row in sorted(rows, key=len, reverse=True) for header in row)
    writer = csv.DictWriter(buffer := io.StringIO(), headers, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return buffer.getvalue().removesuffix("\n")


def _flat(row: dict[str, Any]) -> list[tuple[str, Any]]:
    cells: list[tuple[str, Any]] = []
    for name, value in row.items():
        if name.endswith("_interval"):
            cells += zip((name.replace("interval", end) for end in ("low", "high")), value, strict=True)
        elif isinstance(value, dict | list):
            cells.append((name, json.dumps(value, default=jsonable)))
        else:
            cells.append((name, for_csv(value) if isinstance(value, str) else value))
    return cells


FORMATS: dict[str, Callable[[Results], str]] = {
    "table": _as_table,
    "json": _as_json,
    "csv": _as_csv,
    "markdown": _as_markdown,
    "latex": _as_latex,
}

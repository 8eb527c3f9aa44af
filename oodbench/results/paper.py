"""The table as papers print it, before any markup: a block for each model, and columns for each set and mean."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from oodbench.errors import UserError, suggest
from oodbench.metrics import STANDARD, MetricInfo
from oodbench.results.intervals import critical_value
from oodbench.results.merging import as_text, tuned_values
from oodbench.results.ranking import EntrySummary, Ranking, runs_of
from oodbench.results.results import ID_ACCURACY, Entry, Results, SetInfo
from oodbench.results.tables import absent, unranked

USUAL_METRICS = ("auroc", "fpr95_in")


@dataclass(frozen=True)
class Scope:
    """What a figure is measured on: one set, the mean of a group or of all sets, or the ID test set."""

    kind: Literal["set", "group", "all", "id"]
    group: str
    name: str


OVERALL, ID = Scope("all", "", "Mean"), Scope("id", "", "ID")


def group_mean(group: str) -> Scope:
    return Scope("group", group, "Mean")


@dataclass(frozen=True)
class Heading:
    scope: Scope
    metric: str
    label: str
    direction: int

    @property
    def text(self) -> str:
        return f"{self.label} {'↑' if self.direction > 0 else '↓'}"


@dataclass
class Cell:
    value: float
    over_seeds: float | None = None
    mark: Literal["best", "level", ""] = ""  # level: it cannot be told from the best


@dataclass
class Row:
    method: str
    cells: dict[tuple[Scope, str], Cell] = field(default_factory=dict)  # by scope and metric
    seeds: list[int] = field(default_factory=list)
    tuned: str = ""
    problem: str = ""  # why it lacks figures

    def at(self, heading: Heading) -> Cell | None:
        return self.cells.get((heading.scope, heading.metric))


@dataclass
class Block:
    model: str
    rows: list[Row]
    source: str = ""  # where its figures were published; empty if they were measured here
    note: str = ""
    reference: int = 0  # the number of its source among the table's notes

    @property
    def title(self) -> str:
        return f"{self.model}, as published [{self.reference}]" if self.source else self.model

    def with_rows(self, rows: list[Row]) -> Block:
        return replace(self, rows=rows)


@dataclass
class PaperTable:
    results: Results
    headings: list[Heading]
    blocks: list[Block]
    tuned: bool  # whether tuned values are shown

    @classmethod
    def of(
        cls,
        results: Results,
        metrics: Sequence[str] = (),
        means_only: bool = False,
        tuned: bool = False,
        published: Sequence[Block] = (),
    ) -> PaperTable:
        """With no `metrics`, it has the usual ones, and those that the spec lists or quotes."""
        metrics = [name for name in metrics if name != ID_ACCURACY]
        require_metrics([results], metrics)
        quoted = (figure.metric for figure in results.published if published and figure.metric != ID_ACCURACY)
        wanted = metrics or [*USUAL_METRICS, *results.metrics, *filter((STANDARD | results.metrics).get, quoted)]
        about = {metric: results.metric(metric) for metric in wanted}
        scopes = scopes_of(results)
        by_model = defaultdict(list)
        for runs in runs_of(results):
            by_model[runs[0].model].append(runs)
        blocks = [*(_block(results, methods, scopes, about) for methods in by_model.values()), *published]
        sources = list(dict.fromkeys(block.source for block in published))
        for block in published:
            block.reference = sources.index(block.source) + 1
        filled = dict.fromkeys(place for block in blocks for row in block.rows for place in row.cells)
        shown = [scope for scope in scopes if not means_only or _is_mean(scope, scopes)]
        foreign = dict.fromkeys(scope for scope, _ in filled if scope not in (*scopes, ID))
        headings = [
            Heading(scope, metric, info.label, info.direction)
            for scope in (*shown, *foreign, ID)
            for metric, info in about.items()
        ]
        headings.append(Heading(ID, ID_ACCURACY, "Acc.", 1))
        headings = [heading for heading in headings if (heading.scope, heading.metric) in filled]
        return cls(results, headings, blocks, tuned and any(row.tuned for block in blocks for row in block.rows))

    @property
    def title(self) -> str:
        return self.results.benchmark + f" ({self.results.mark})" * bool(self.results.mark)

    @property
    def legend(self) -> str:
        rows = [row for block in self.blocks for row in block.rows]
        metrics, counts = {heading.metric for heading in self.headings}, {len(row.seeds) for row in rows} - {0, 1}
        seeds = "–".join(map(str, sorted({min(counts), max(counts)}))) if counts else ""
        sentences = {
            "Percent.": True,
            "A mean weighs its sets equally.": any(each.scope.kind in ("group", "all") for each in self.headings),
            "FPR95-in: OOD accepted when 95% of ID is kept.": "fpr95_in" in metrics,
            "FPR95-out: ID rejected when 95% of OOD is caught.": "fpr95_out" in metrics,
            f"±: standard deviation over {seeds} seeds.": bool(seeds),
            "Each seed has data sets of its own.": any(entry.fold for entry in self.results.entries),
        }
        return " ".join(sentence for sentence, applies in sentences.items() if applies)

    def marks(self, best: str, level: str) -> str:
        """What the marks mean, given how a format shows them."""
        cells = [(row.at(heading), heading) for block in self.blocks for row in block.rows for heading in self.headings]
        used = {cell.mark for cell, _ in cells if cell}
        tested = {name for entry in self.results.entries for names in entry.replicates.values() for name in names}
        untested = dict.fromkeys(each.label for each in self.headings if each.metric not in {*tested, ID_ACCURACY})
        sentences = {
            f"{best}: the best for its model.": "best" in used,
            f"{level}: cannot be told from the best, given test data and seeds.": "level" in used,
            f"There is no such test for {', '.join(untested)}.": "best" in used and bool(untested),
        }
        return " ".join(sentence for sentence, applies in sentences.items() if applies)

    @property
    def notes(self) -> list[str]:
        sources = {
            f"[{block.reference}] {block.source} {block.note}".strip(): None for block in self.blocks if block.source
        }
        return [*self.results.caveats, *unranked(self.results), *absent(self.results), *sources]

    def by_scope(self) -> list[list[Heading]]:
        found = defaultdict(list)
        for heading in self.headings:
            found[heading.scope].append(heading)
        return list(found.values())

    def panels(self, width: Callable[[list[Heading]], float], room: float) -> list[list[list[Heading]]]:
        """The scopes in as few runs as fit the room, and those about equally wide."""
        scopes = self.by_scope()
        widths = [width(headings) for headings in scopes]
        fewest = len(list(_runs(widths, room)))
        while room > 1 and len(list(_runs(widths, room - 1))) == fewest:
            room -= 1
        return [scopes[run] for run in _runs(widths, room)]

    def shown_under(self, scopes: Sequence[list[Heading]]) -> list[Block]:
        """The blocks that have figures in these columns, with their rows that have any figure."""
        headings, blocks = [heading for headings in scopes for heading in headings], []
        for block in self.blocks:
            if any(row.at(heading) for row in block.rows for heading in headings):
                blocks.append(block.with_rows([row for row in block.rows if row.cells]))
        return blocks


def _runs(widths: Sequence[float], room: float) -> Iterator[slice]:
    start = 0
    for end in range(1, len(widths) + 1):
        if end == len(widths) or sum(widths[start : end + 1]) > room:
            yield slice(start, end)
            start = end


def require_metrics(runs: Sequence[Results], metrics: Sequence[str]) -> None:
    entries = [entry for run in runs for entry in run.entries]
    known = dict.fromkeys(name for entry in entries for names in entry.metrics.values() for name in names)
    if not known:
        raise UserError(" ".join(["No entry has any figure.", *unranked(runs[-1])]))
    for metric in metrics:
        if metric not in known:
            raise UserError(f"The results have no metric '{metric}'. {suggest(metric, known)}")


def scopes_of(results: Results) -> dict[Scope, list[SetInfo]]:
    """Each OOD set, and each mean that says more than one of them does, with the sets behind it."""
    infos, groups = results.with_role("ood"), defaultdict(list)
    for info in infos:
        groups[info.group or "ood"].append(info)
    scopes: dict[Scope, list[SetInfo]] = {}
    for group, members in groups.items():
        scopes |= {Scope("set", group, info.name): [info] for info in members}
        if 1 < len(members) < len(infos):
            scopes[group_mean(group)] = members
    return scopes | ({OVERALL: infos} if len(infos) > 1 else {})


def spec_published(results: Results) -> list[Block]:
    """The spec's own published figures: a block for each source and model."""
    places = {frozenset(info.key for info in infos): scope for scope, infos in scopes_of(results).items()}
    rows: dict[tuple[str, str], dict[str | None, Row]] = defaultdict(dict)
    for figure in results.published:
        own = Scope("set", "published", figure.scope or "all sets")  # for sets that this run lacks
        scope = places.get(frozenset(figure.sets), own) if figure.sets else ID
        row = rows[figure.source, figure.model].setdefault(figure.postprocessor, Row(figure.postprocessor or ""))
        row.cells[scope, figure.metric] = Cell(figure.value)
    blocks = []
    for (source, model), by_method in rows.items():
        accuracy = by_method.pop(None).cells if None in by_method and len(by_method) > 1 else {}
        blocks.append(Block(model, [replace(row, cells=accuracy | row.cells) for row in by_method.values()], source))
    return blocks


def _is_mean(scope: Scope, scopes: dict[Scope, list[SetInfo]]) -> bool:
    """A set that is alone in its group is that group's mean."""
    return scope.kind != "set" or sum(other.kind == "set" and other.group == scope.group for other in scopes) == 1


def _block(
    results: Results, methods: list[list[Entry]], scopes: dict[Scope, list[SetInfo]], metrics: dict[str, MetricInfo]
) -> Block:
    rows = [_row(runs) for runs in methods]
    whole = Ranking.of(results)
    # A metric of id.test alone is stored under every OOD set.
    for scope, infos in (scopes | {ID: results.with_role("ood")}).items():
        keys = [info.key for info in infos]
        ranking = Ranking(whole.id_units, [ood for ood in whole.sets if ood.name in {i.name for i in infos}], [])
        summaries = [
            (row, EntrySummary.of(runs, keys))
            for row, runs in zip(rows, methods, strict=True)
            if all(key in run.metrics for run in runs for key in keys)
        ]
        for metric, info in metrics.items():
            if info.per_set == (scope == ID):
                continue
            measured = [(row, each) for row, each in summaries if np.isfinite(each.values.get(metric, np.nan)).all()]
            cells = _cells(ranking, [summary for _, summary in measured], metric, info.direction)
            for (row, _), cell in zip(measured, cells, strict=True):
                row.cells[scope, metric] = cell
    return Block(methods[0][0].model, rows)


def _row(runs: list[Entry]) -> Row:
    row = Row(runs[0].postprocessor, seeds=[run.seed for run in runs if run.seeded], tuned=_tuned(runs))
    problems = [f"{run.status}: {run.outcome('')[1]}" for run in runs if run.status != "ok"]
    problems += [f"no {name}: {why}" for run in runs for own in run.absent.values() for name, why in own.items()]
    row.problem = "; ".join(dict.fromkeys(problems))
    if all(run.metrics and run.id_accuracy is not None for run in runs):
        accuracies = [run.id_accuracy or 0 for run in runs]
        row.cells[ID, ID_ACCURACY] = _over_seeds(accuracies)
    return row


def _tuned(runs: list[Entry]) -> str:
    """As in `k=50`, or `k=50/100/50` where the seeds chose differently."""
    chosen, parts = [tuned_values(run) for run in runs], []
    for name in chosen[0]:
        values = [as_text(each.get(name)) for each in chosen]
        parts.append(f"{name}={'/'.join(values if len(set(values)) > 1 else values[:1])}")
    return ", ".join(parts)


def _over_seeds(values: Sequence[float]) -> Cell:
    return Cell(float(np.mean(values)), float(np.std(values, ddof=1)) if len(values) > 1 else None)


def _cells(ranking: Ranking, entries: list[EntrySummary], metric: str, sign: int) -> list[Cell]:
    """One column of a block, marked by the ranking's paired test. A method that is alone is not the best."""
    cells = [_over_seeds(entry.values[metric].mean(axis=0).tolist()) for entry in entries]
    if len(cells) < 2:
        return cells
    top = int(np.argmax([sign * cell.value for cell in cells]))
    for entry, cell in zip(entries, cells, strict=True):
        if abs(cell.value - cells[top].value) < 1e-9:
            cell.mark = "best"
        elif metric in entry.deviations and metric in entries[top].deviations:
            lead = ranking.difference(entries[top], entry, metric, ranking.weights())
            cell.mark = "level" if abs(lead.value) <= critical_value(len(entries) - 1) * lead.error else ""
    return cells

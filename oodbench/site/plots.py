"""A run's charts as PDF or SVG, for a paper."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from oodbench.errors import UserError
from oodbench.results.ranking import EntrySummary, RankedEntry, Ranking
from oodbench.results.results import ID_TEST, Entry, Results, SetInfo
from oodbench.results.sweeps import Sweep
from oodbench.results.text import digest, slug
from oodbench.site.curves import BINS, histogram, score_range
from oodbench.site.plot_style import LINES, STYLE, legible, line_style
from oodbench.site.sweep_plots import sweep_figure, tuning_figures


def save_plots(results: Results, folder: Path, format: str = "pdf", top: int = 5) -> list[Path]:
    """Write the ranking, the heat map, each tuning sweep, and each OOD set's curves for the `top` entries."""
    figures = chain(_figures(results, top), tuning_figures(results))
    return _save(((name, figure, cautions(results)) for name, figure in figures), folder, format)


def save_sweeps(sweeps: Sequence[Sweep], folder: Path, format: str = "pdf") -> list[Path]:
    def figures() -> Iterator[tuple[str, Figure, list[str]]]:
        for sweep in sweeps:
            runs = [point.run for line in sweep.lines.values() for _, point in line]
            marks = [mark for run in runs for mark in cautions(run, sweep.key)]
            yield f"sweep-{slug(sweep.key)}-{digest(sweep.key)[:4]}", sweep_figure(sweep), marks

    return _save(figures(), folder, format)


def cautions(results: Results, swept: str | None = None) -> list[str]:
    """What every chart of a run must say. The value that a sweep sets does not make it partial."""
    reasons = [reason for reason in results.partial if not reason.startswith(f"--set {swept}=")]
    overlap = "Test data leaked" if results.leaks else "Sets overlap"
    return ["Partial run"] * bool(reasons) + [overlap] * bool(results.overlaps)


def _save(figures: Iterable[tuple[str, Figure, list[str]]], folder: Path, format: str) -> list[Path]:
    paths = []
    with mpl.rc_context(STYLE):
        for name, figure, marks in figures:
            if marks:
                figure.draw_without_rendering()  # settles the layout
                top = figure.get_tightbbox().y1 / figure.get_figheight()
                figure.text(0.5, top + 0.01, "; ".join(dict.fromkeys(marks)), ha="center", va="bottom", weight="bold")
            folder.mkdir(parents=True, exist_ok=True)
            paths.append(folder / f"{name}.{format}")
            figure.savefig(paths[-1], bbox_inches="tight")
    return paths


def _figures(results: Results, top: int) -> Iterator[tuple[str, Figure]]:
    ranking = Ranking.of(results)
    if not (ranked := ranking.ranked()):
        raise UserError("No entry of this run scored every set, so there is nothing to plot.")
    entries = [row.entry for row in ranked]
    several = len({entry.model for entry in entries}) > 1
    names = [legible(f"{c.postprocessor} ({c.model})" if several else c.postprocessor) for c in entries]
    yield "ranking", _ranking(ranked, names)
    yield "heat-map", _heat_map(ranking, entries, names)
    leaders = {
        name: results.entry(f"{c.model}/{c.postprocessor}") for name, c in zip(names, entries[:top], strict=False)
    }
    for info in results.with_role("ood"):
        stem = f"{slug(info.name)}-{digest(info.key)[:4]}"
        yield f"roc-{stem}", _roc(leaders, info)
        yield f"scores-{stem}", _histograms(leaders, info)


def _ranking(ranked: Sequence[RankedEntry], names: Sequence[str]) -> Figure:
    figure = Figure((4.5, 0.8 + 0.22 * len(names)))
    axes = figure.subplots()
    means, rows = [row.auroc for row in ranked], range(len(names))
    axes.hlines(rows, [mean.low for mean in means], [mean.high for mean in means], LINES[0][0])
    axes.plot([mean.value for mean in means], rows, "o", color=LINES[0][0], markersize=4)
    axes.set_yticks(rows, names)
    axes.set(xlabel="Mean AUROC (%), with its 95% interval", ylim=(len(names) - 0.5, -0.5))
    axes.grid(axis="x", alpha=0.3)
    return figure


def _heat_map(ranking: Ranking, entries: Sequence[EntrySummary], names: Sequence[str]) -> Figure:
    aurocs = np.array([entry.values["auroc"].mean(axis=1) for entry in entries])
    figure = Figure((0.6 + 0.6 * aurocs.shape[1], 0.4 + 0.28 * len(names)))
    axes = figure.subplots()
    axes.imshow(aurocs, cmap="Blues", aspect="auto")
    dark = aurocs.min() + 0.6 * np.ptp(aurocs)
    for (row, column), auroc in np.ndenumerate(aurocs):
        axes.text(column, row, f"{auroc:.1f}", ha="center", va="center", color="w" if auroc > dark else "k")
    axes.set_xticks(range(aurocs.shape[1]), [legible(ood.name) for ood in ranking.sets], rotation=40, ha="right")
    axes.set_yticks(range(len(names)), names)
    axes.set_title("AUROC (%)")
    return figure


def _title(info: SetInfo, entries: dict[str, Entry]) -> str:
    return legible(info.name) + " (first seed)" * any(entry.seeded for entry in entries.values())


def _roc(entries: dict[str, Entry], info: SetInfo) -> Figure:
    from sklearn.metrics import roc_curve

    figure = Figure((3.4, 3.4))
    axes, lines = figure.subplots(), []
    for place, entry in enumerate(entries.values()):
        ids, oods = entry.scores[ID_TEST], entry.scores[info.key]
        ranks = np.unique(np.concatenate([ids, oods]), return_inverse=True)[1]  # roc_curve refuses infinities
        accepted, kept, _ = roc_curve(np.arange(len(ranks)) < len(ids), ranks)
        colour, dash = line_style(place)
        lines += axes.plot(100 * accepted, 100 * kept, color=colour, linestyle=dash, linewidth=1.2)
    axes.plot([0, 100], [0, 100], color="grey", linewidth=0.5)
    axes.legend(lines, entries, loc="lower right", frameon=False)
    axes.set(xlabel="OOD accepted (%)", ylabel="ID kept (%)", title=_title(info, entries))
    return figure


def _histograms(entries: dict[str, Entry], info: SetInfo) -> Figure:
    figure = Figure((2.4 * len(entries), 2.3), layout="constrained")
    panels = figure.subplots(1, len(entries), squeeze=False)[0]
    for axes, (name, entry) in zip(panels, entries.items(), strict=True):
        sides = entry.scores[ID_TEST], entry.scores[info.key]
        low, high = score_range(sides)
        for scores, (colour, _), hatch in zip(sides, LINES, ("", "////"), strict=False):
            shares = np.divide(histogram(scores, low, high), 10)
            axes.stairs(
                shares,
                np.linspace(low, high, BINS + 1),
                fill=True,
                facecolor=(colour, 0.3),
                edgecolor=colour,
                hatch=hatch,
            )
        axes.set_xlabel(name)
        axes.locator_params(axis="x", nbins=3)
    panels[0].set_ylabel("Samples (%)")
    figure.legend(panels[0].patches, ["ID", _title(info, entries)], loc="outside lower center", ncols=2, frameon=False)
    return figure

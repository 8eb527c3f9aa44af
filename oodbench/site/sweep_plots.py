"""Charts of a figure against one value: on the tuning set, which chooses it, or on the test sets, which do not."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from oodbench.results.merging import as_text, differing, tuned_values
from oodbench.results.ranking import runs_of
from oodbench.results.results import Entry, Results
from oodbench.results.sweeps import Sweep
from oodbench.results.text import digest, slug
from oodbench.site.plot_style import LINES, legible, line_style

MARKERS = "os^vDPX"
MOST_TICKS = 9


def sweep_figure(sweep: Sweep) -> Figure:
    figure = Figure((3.6, 2.8))
    axes, drawn = figure.subplots(), []
    places = _lay_out(axes, [value for line in sweep.lines.values() for value, _ in line])
    for place, line in enumerate(sweep.lines.values()):
        (colour, dash), marker = line_style(place), MARKERS[place % len(MARKERS)]
        points = [(places[as_text(value)], at.mean.value, at.mean.low, at.mean.high) for value, at in line]
        x, means, lows, highs = np.transpose(sorted(points))
        drawn += axes.plot(x, means, color=colour, linestyle=dash, marker=marker, markersize=4, linewidth=1.2)
        axes.fill_between(x, lows, highs, color=colour, alpha=0.12, linewidth=0)
    axes.legend(drawn, list(map(legible, sweep.lines)), loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    axes.set(xlabel=legible(sweep.key), ylabel=f"Mean {legible(sweep.metric.label)} (%),\nwith its 95% interval")
    axes.set_title("Test-set sweep: not for choosing a value", fontsize="medium")
    return figure


def tuning_figures(results: Results) -> Iterator[tuple[str, Figure]]:
    """For each tuned method, a panel for each parameter. The other parameters are held at their chosen values."""
    for runs in runs_of(results):
        tuned = [run for run in runs if tuned_values(run)]
        if tuned and (names := differing([point["params"] for point in tuned[0].sweep])):
            figure = Figure((0.5 + 2.7 * len(names), 2.8), layout="constrained")
            panels = figure.subplots(1, len(names), squeeze=False, sharey=True)[0]
            for axes, name in zip(panels, names, strict=True):
                _tuning_panel(axes, tuned, name)
            panels[0].set_ylabel("AUROC on the tuning set (%)")
            labels = ["Each seed" if len(tuned) > 1 else "Grid", "Chosen"]
            figure.legend(panels[0].lines[:2], labels, loc="outside lower center", ncols=2, frameon=False)
            first = runs[0]
            figure.suptitle(legible(f"{first.postprocessor} ({first.model})"), fontsize="medium")
            yield f"tuning-{slug(first.name)}-{digest(first.model, first.postprocessor)[:4]}", figure


def _tuning_panel(axes: Axes, runs: Sequence[Entry], name: str) -> None:
    places = _lay_out(axes, [point["params"][name] for run in runs for point in run.sweep])
    for run in runs:
        chosen = tuned_values(run)
        aurocs = {
            places[as_text(point["params"][name])]: point.get("auroc", math.nan)  # an impossible point leaves a gap
            for point in run.sweep
            if point["params"] | {name: chosen[name]} == chosen
        }
        axes.plot(*np.transpose(sorted(aurocs.items())), color=LINES[0][0], marker="o", markersize=3, linewidth=1)
        place = places[as_text(chosen[name])]
        axes.plot(place, aurocs.get(place, math.nan), "*", color=LINES[1][0], markersize=10, zorder=3)
    axes.set_xlabel(legible(name))


def _lay_out(axes: Axes, values: Sequence[Any]) -> dict[str, float]:
    """Set up the x axis, and give each value's place by its text. Numbers that span decades get a log scale."""
    named = {as_text(value): value for value in values}
    numbers = sorted((text for text in named if _is_number(named[text])), key=named.__getitem__)
    if len(numbers) < len(named):
        places = {text: float(place) for place, text in enumerate(dict.fromkeys([*numbers, *named]))}
    else:
        places = {text: float(named[text]) for text in numbers}
        ascending = list(places.values())
        if ascending[0] > 0 and ascending[-1] >= 20 * ascending[0] and _crowded(ascending):
            axes.set_xscale("log")
            axes.minorticks_off()
        elif len(places) <= MOST_TICKS and _crowded(ascending):  # such as 0, 0.001, 0.01 and 1
            places = {text: float(place) for place, text in enumerate(places)}
    ticks = list(places)[:: math.ceil(len(places) / MOST_TICKS) if len(numbers) == len(named) else 1]
    labels = [_tick(named[text]) for text in ticks]
    slanted: dict[str, Any] = {"rotation": 40, "ha": "right"} if max(map(len, labels)) * len(labels) > 30 else {}
    axes.set_xticks([places[text] for text in ticks], labels, **slanted)
    axes.grid(alpha=0.3)
    return places


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def _crowded(ascending: Sequence[float]) -> bool:
    gaps = [high - low for low, high in pairwise(ascending)]
    return bool(gaps) and max(gaps) > 8 * min(gaps)


def _tick(value: Any) -> str:
    return "not set" if value is None else f"{value:g}" if isinstance(value, float) else legible(as_text(value))

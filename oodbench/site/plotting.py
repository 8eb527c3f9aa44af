"""Which charts some runs allow."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean

from oodbench.errors import UserError
from oodbench.results.merging import merge, oldest_first, require_same_data, runs_at
from oodbench.results.paper import require_metrics
from oodbench.results.results import Results
from oodbench.results.sweeps import Sweep, find_sweeps, may_differ
from oodbench.site.plots import save_plots, save_sweeps


def plot_runs(
    paths: Sequence[Path], out: Path, format: str, top: int, key: str | None, metric: str, warn: Callable[[str], None]
) -> list[Path]:
    """Runs that differ in a set such as `id.train` give their sweeps alone, since they share no ranking."""
    free = partial(may_differ, key=key)
    found, notes = runs_at(paths, free) if key else ([Results.load(path) for path in paths], [])
    runs, saved = oldest_first(found), []
    require_same_data(runs, free)
    require_metrics(runs, [metric])
    if not any(metric in own for run in runs for entry in run.entries for own in entry.replicates.values()):
        raise UserError(f"A sweep is drawn with its interval, and {metric} has none. Choose another --metric.")
    sweeps = [_leading(sweep, top, notes) for sweep in find_sweeps(runs, metric, key, notes)]
    if not key:
        try:
            results = merge(runs)
        except UserError:
            if not any(sweep.key.startswith(tuple(f"{each}." for each in runs[-1].sets)) for sweep in sweeps):
                raise
            notes.append("These runs differ in their data, so only their sweeps are drawn.")
        else:
            notes += results.warnings
            saved = save_plots(results, out, format, top)
    for note in dict.fromkeys(notes):
        warn(note)
    return [*saved, *save_sweeps(sweeps, out, format)]


def _leading(sweep: Sweep, top: int, notes: list[str]) -> Sweep:
    sign = sweep.metric.direction
    means = {label: sign * fmean(point.mean.value for _, point in line) for label, line in sweep.lines.items()}
    labels = sorted(means, key=means.__getitem__, reverse=True)
    if labels[top:]:
        notes.append(f"The sweep over {sweep.key} leaves out {'; '.join(labels[top:])}. Raise --top to draw them.")
    return Sweep(sweep.key, sweep.metric, {label: sweep.lines[label] for label in labels[:top]})

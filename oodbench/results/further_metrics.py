"""The metrics that plugins add, each computed on all samples and again on every half of the bootstrap."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oodbench.contract.metric import Metric, Scored
from oodbench.errors import FAILURES, Skip, explain
from oodbench.metrics import Scores
from oodbench.results.bootstrap import Halves, few_units_factor, pack
from oodbench.results.results import ID_TEST, Entry

Place = tuple[str, str]  # the key of the set that a figure belongs to, and the metric's name
ROUNDING = 1e-9


def measure_further(entry: Entry, metrics: Mapping[str, Metric], halves: Mapping[str, Halves]) -> Iterator[str]:
    """Add figures to an entry that has the standard ones. Yields a warning for each metric that fails."""
    values: dict[Place, list[float]] = defaultdict(list)  # on all samples, then on each half
    reasons: dict[Place, str] = {}
    units: dict[Place, int] = {}
    widening: dict[Place, Scores] = {}
    for number, drawn in enumerate(_draws(entry, halves)):
        for key, data in drawn.items():
            for name, metric in metrics.items():
                if metric.per_set == (key == ID_TEST) or (place := (key, name)) in reasons:
                    continue
                try:
                    values[place].append(_in_percent(metric.compute(data)))
                    if number == 0:
                        own = halves[key].units if metric.per_set else max(1, int(metric.sample_size(data)))
                        units[place] = min(own, halves[ID_TEST].units)
                        widening[place] = few_units_factor(units[place], 1 / max(metric.degrees_of_freedom(data), 1))
                except Skip as reason:
                    if number == 0:
                        reasons[place] = str(reason)
                    else:  # a half that drew too little keeps everything
                        values[place].append(values[place][0])
                except FAILURES as error:
                    reasons[place] = f"it failed: {explain(error)}"
                    yield f"The metric {name} failed: {explain(error)}"
    for key in entry.metrics:
        for name, metric in metrics.items():
            if (place := (key if metric.per_set else ID_TEST, name)) in reasons:
                entry.absent.setdefault(key, {})[name] = reasons[place]
                continue
            entry.metrics[key][name], *replicates = values[place]
            moved = np.subtract(replicates, replicates[0])  # so that equal replicates give exactly zero
            entry.replicates[key][name] = pack((moved - moved.mean()) * widening[place])
            if not metric.per_set:
                entry.units[name] = units[place]


def _in_percent(value: float) -> float:
    if not -ROUNDING <= float(value) <= 100 + ROUNDING:
        raise ValueError(f"it gave {value}, which is no percentage from 0 to 100")
    return min(max(float(value), 0.0), 100.0)


def _draws(entry: Entry, halves: Mapping[str, Halves]) -> Iterator[dict[str, Scored]]:
    """All samples, and then each half: those of id.test alone, and with those of each OOD set."""
    keys = [ID_TEST, *entry.metrics]
    columns: dict[str, NDArray[Any]] = {"scores": entry.scores[ID_TEST]}
    columns |= {"predictions": entry.predictions[ID_TEST]} if ID_TEST in entry.predictions else {}
    columns |= {name: entry.arrays[name] for name in ("targets", "confidence") if name in entry.arrays}
    for positions in zip(*(halves[key].positions(np.argsort(entry.scores[key])) for key in keys), strict=True):
        rows = dict(zip(keys, positions, strict=True))
        ids = {name: _read_only(column, rows[ID_TEST]) for name, column in columns.items()}
        oods = {key: _read_only(entry.scores[key], rows[key]) for key in entry.metrics}
        yield {key: Scored(ids, oods.get(key)) for key in keys}


def _read_only(values: NDArray[Any], rows: NDArray[np.intp]) -> NDArray[Any]:
    taken = values.take(rows)
    taken.flags.writeable = False
    return taken

"""How a figure on the test sets follows one value of the spec, between runs or between the entries of one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from oodbench.errors import UserError, suggest
from oodbench.metrics import STANDARD, MetricInfo
from oodbench.results.merging import as_text, differing, metrics_of, tuned_values
from oodbench.results.overlap import TESTED
from oodbench.results.ranking import Mean, Ranking, is_whole, runs_of
from oodbench.results.results import Entry, Results, SetInfo

TUNED, ADAPTED = "tuned", "adapted"  # stand for values that were not given, but chosen from the data


@dataclass
class Point:
    run: Results
    model: str
    method: str  # the plugin's name, which entries under other names may share
    settings: dict[str, Any]  # by their keys in the spec
    given: str  # the method's entry in the spec
    mean: Mean


Line = list[tuple[Any, Point]]  # each value, with what was measured there


@dataclass
class Sweep:
    key: str
    metric: MetricInfo
    lines: dict[str, Line]  # by label


def may_differ(info: SetInfo, key: str | None) -> bool:
    """Whether a set may differ between the runs of a sweep. A test set may only if the sweep is asked to change it."""
    place = info.key.split(".")
    named = key is not None and all(map(fnmatchcase, place, key.split(".")))
    return named or info.role not in TESTED


def find_sweeps(runs: Sequence[Results], metric: str, key: str | None, notes: list[str]) -> list[Sweep]:
    """The sweep over `key`, or else over each value that varies. The runs are given oldest first."""
    about, methods = (STANDARD | metrics_of(runs))[metric], defaultdict(list)
    for point in _points(runs, metric):
        methods[point.model, point.method].append(point)
    for points in methods.values():
        _mark_adapted(points)
    varying = {name: differing([point.settings for point in points]) for name, points in methods.items()}
    keys = list(dict.fromkeys(each for own in varying.values() for each in own))
    several = len({model for model, _ in methods}) > 1
    sweeps = []
    for swept in [key] if key else keys:
        lines: dict[str, Line] = {}
        for (model, method), points in methods.items():
            own = [each for each in varying[model, method] if fnmatchcase(each, swept)]
            others = [each for each in varying[model, method] if each not in own]
            lines |= _lines(f"{method} ({model})" if several else method, points, own[0], others, notes) if own else {}
        sweeps += [Sweep(swept, about, lines)] * bool(lines)
    if key and not any(fnmatchcase(each, key) for each in keys):
        hint = suggest(key, keys) if keys else "Make each with `oodbench run --set KEY=VALUE`."
        raise UserError(f"No entry with {metric} differs in {key} between these runs. {hint}")
    if key and not sweeps:
        raise UserError(f"No two entries differ in {key} alone. They differ in {', '.join(keys)}. Vary one at a time.")
    return sweeps


def _mark_adapted(points: list[Point]) -> None:
    """A default that follows the data, as k follows the bank's size, is no second value that the runs differ in."""
    for given in {point.given for point in points}:
        alike = [point.settings for point in points if point.given == given]
        adapted = [key for key in differing(alike) if key.startswith("postprocessors.")]
        for settings in alike:
            settings.update(dict.fromkeys(adapted, ADAPTED))


def _lines(name: str, points: list[Point], key: str, others: list[str], notes: list[str]) -> dict[str, Line]:
    """Points that differ in another value too lie on lines of their own."""
    lines: dict[str, dict[str, tuple[Any, Point]]] = defaultdict(dict)
    for point in (point for point in points if point.settings.get(key) not in (TUNED, ADAPTED)):
        label = ", ".join([name, *(f"{_short(other)}={as_text(point.settings.get(other))}" for other in others)])
        value = as_text(point.settings.get(key))
        if value in lines[label] and lines[label][value][1].mean.value != point.mean.value:
            notes.append(f"{label} has several figures at {key}={value}. The newest is drawn.")
        lines[label][value] = point.settings.get(key), point
    return {label: list(line.values()) for label, line in lines.items() if len(line) > 1}


def _short(key: str) -> str:
    return key.rpartition(".")[2] if key.startswith("postprocessors.") else key


def _points(runs: Sequence[Results], metric: str) -> Iterator[Point]:
    for run, data in zip(runs, _data_settings(runs), strict=True):
        ranking = Ranking.of(run)
        for entries, summary in zip(filter(is_whole, runs_of(run)), ranking.entries, strict=True):
            # A mean over some of the sets would not compare.
            if metric in summary.deviations and np.isfinite(summary.values[metric]).all():
                first, mean = entries[0], ranking.mean(summary, metric, ranking.weights())
                method = first.provenance.get("postprocessor", {}).get("plugin", first.postprocessor)
                settings = data | _entry_settings(first, method) | {"precision": run.provenance.get("precision")}
                yield Point(run, first.model, method, settings, as_text(_given(run, first)), mean)


def _given(run: Results, entry: Entry) -> Any:
    spec = run.provenance.get("spec", {})
    model = spec.get("models", {}).get(entry.model)
    listed = (model.get("postprocessors") if isinstance(model, dict) else None) or spec.get("postprocessors")
    if listed is None:
        return entry.params
    return [item for item in listed if isinstance(item, dict) and entry.postprocessor in item]


def _data_settings(runs: Sequence[Results]) -> list[dict[str, Any]]:
    """For each run, the spec's values for the sets whose content is not the same in all."""
    changed = differing([{key: info.fingerprint for key, info in run.sets.items()} for run in runs])
    prefixes = tuple(f"{key}." for key in changed)
    specs = [_flat(run.provenance.get("spec", {})) for run in runs]
    found = [{key: value for key, value in spec.items() if key.startswith(prefixes)} for spec in specs]
    for key in changed:
        if not any(name.startswith(f"{key}.") for name in differing(found)):
            raise UserError(f"{key} differs between these runs, and no value of the spec accounts for it. Run again.")
    capped = [key for key in changed if f"{key}.cap" in differing(found)]
    for run, settings in zip(runs, found, strict=True):
        # The size that the set had, so that a run with no cap has its place too.
        settings |= {f"{key}.cap": run.sets[key].count for key in capped if key in run.sets}
    return found


def _entry_settings(entry: Entry, method: str) -> dict[str, Any]:
    model = entry.provenance.get("model", {}).get("spec", {})
    params = entry.params | dict.fromkeys(tuned_values(entry), TUNED)
    return _flat({"models": {entry.model: model}, "postprocessors": {method: params}})


def _flat(mapping: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """With the keys that `--set` takes."""
    flat: dict[str, Any] = {}
    for name, value in mapping.items():
        flat |= _flat(value, f"{prefix}{name}.") if isinstance(value, dict) else {prefix + name: value}
    return flat

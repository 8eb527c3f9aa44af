"""The `metrics` of a spec."""

import re
from dataclasses import dataclass
from typing import Any

from oodbench.contract.metric import Metric
from oodbench.errors import suggest
from oodbench.metrics import NAME, STANDARD, MetricInfo
from oodbench.results.results import ROW_KEYS
from oodbench.spec.document import Place
from oodbench.spec.validation import SpecReader


@dataclass(frozen=True)
class MetricSpec:
    info: MetricInfo
    metric: Metric | None = None  # None for a standard one, which every run measures


def read_metrics(reader: SpecReader, raw: Any) -> dict[str, MetricSpec]:
    entries = reader.registry.names("metrics") if raw == "all" else [raw] if isinstance(raw, str) else raw
    if not isinstance(entries, list | None):
        raise reader.document.error(("metrics",), "must be a list of names, or the word all.")
    found: dict[str, MetricSpec] = {}
    for index, entry in enumerate(entries or ()):
        name, made = _metric(reader, entry, place := ("metrics", index))
        if name in found:
            hint = f"Name each apart, as in `{name}_2: {{use: {name}}}`."
            raise reader.document.error(place, f"'{name}' is listed twice. {hint}")
        if made.metric and (name in {*STANDARD, *ROW_KEYS} or name.endswith(("_interval", "_low", "_high"))):
            raise reader.document.error(place, f"the rows of the results have a '{name}' of their own. Rename it.")
        if not re.fullmatch(NAME, name):
            raise reader.document.error(place, f"the name '{name}' may hold only letters, digits, - and _.")
        found[name] = made
    return found


def _metric(reader: SpecReader, raw: Any, place: Place) -> tuple[str, MetricSpec]:
    ready = {type(raw).__name__.lower(): raw} if isinstance(raw, Metric) else raw
    if isinstance(ready, dict) and len(ready) == 1 and isinstance(made := next(iter(ready.values())), Metric):
        return next(iter(ready)), _described(made, made.label or next(iter(ready)))
    use, given, inner = reader.named(Metric, raw, place)
    name, offered = raw if isinstance(raw, str) else next(iter(raw)), reader.registry.names("metrics")
    if use in STANDARD and use not in offered:
        if given or name != use:
            raise reader.document.error(place, f"'{use}' takes no parameters and no other name.")
        return name, MetricSpec(STANDARD[name])
    if use not in offered:
        hint = " ".join([suggest(use, [*STANDARD, *offered]), *reader.registry.complaints()])
        raise reader.document.error(place, f"Unknown metric '{use}'. {hint}")
    made = reader.instance(reader.load("metrics", use, inner), given, inner)
    return name, _described(made, made.label or name)


def _described(metric: Metric, label: str) -> MetricSpec:
    """Parameters that are not at their defaults go into the label, so that unlike figures never share a column."""
    changed = {name: value for name, value in metric.params.items() if value != getattr(type(metric), name, None)}
    settings = ", ".join(f"{name} {getattr(value, 'name', value)}" for name, value in changed.items())
    label = f"{label} ({settings})" if settings else str(label)
    return MetricSpec(MetricInfo(label, 1 if metric.higher_is_better else -1, bool(metric.per_set)), metric)

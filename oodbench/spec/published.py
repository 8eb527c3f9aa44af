"""The `published` figures of a spec."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from oodbench.contract.parameters import Parameters
from oodbench.errors import suggest
from oodbench.metrics import STANDARD, MetricInfo
from oodbench.results.results import ID_ACCURACY, PublishedFigure
from oodbench.spec.document import Place
from oodbench.spec.validation import Percent, SpecReader


class Published(Parameters):
    """Figures that others measured: by model, then postprocessor, then OOD set or group, then metric."""

    source: Annotated[str, Field(min_length=1)]
    figures: Annotated[dict[str, dict[str, Any]], Field(min_length=1)]


@dataclass
class FigureReader:
    """It knows the names that the rest of the spec gives."""

    reader: SpecReader
    methods: Mapping[str, Collection[str]]  # by model
    groups: Mapping[str, Collection[str]]  # the names of their sets
    metrics: Mapping[str, MetricInfo]

    def read(self, published: Published) -> Iterator[PublishedFigure]:
        for model, entries in published.figures.items():
            place: Place = "published", "figures", model
            self._require(place, "model", self.methods)
            for method, scope, inner, raw in self._leaves(model, entries, place):
                metric, value = str(inner[-1]), self.reader.read(Percent, raw, inner)
                sets = self._sets(metric, scope, inner)
                yield PublishedFigure(model, method, scope, sets, metric, value, published.source)

    def _leaves(
        self, model: str, entries: dict[str, Any], place: Place
    ) -> Iterator[tuple[str | None, str | None, Place, Any]]:
        """Each figure, after its postprocessor, its set or group, and its place."""
        for method, figures in entries.items():
            if method == ID_ACCURACY:
                yield None, None, (*place, method), figures
                continue
            installed = self.reader.registry.names("postprocessors")  # which --only can add
            self._require((*place, method), "postprocessor", [ID_ACCURACY, *self.methods.get(model, ()), *installed])
            for name, raw in self.reader.mapping(figures, (*place, method), example="{SET: {auroc: 90}}").items():
                if isinstance(raw, dict):
                    yield from ((method, name, (*place, method, name, metric), raw[metric]) for metric in raw)
                else:
                    yield method, None, (*place, method, name), raw

    def _sets(self, metric: str, scope: str | None, place: Place) -> list[str]:
        """The keys of the OOD sets that a figure is the mean over."""
        known = {**STANDARD, ID_ACCURACY: MetricInfo("", 1, per_set=False), **self.metrics}
        listing = " Add it to `metrics`." * (metric in self.reader.registry.names("metrics"))
        self._require(place, "metric", known, listing)
        if metric in known and not known[metric].per_set:
            if scope is not None:
                raise self.reader.document.error(place, "belongs to no OOD set. Put it right under the postprocessor.")
            return []
        groups = {group: [f"ood.{group}.{name}" for name in names] for group, names in self.groups.items()}
        if scope is None:
            return [key for keys in groups.values() for key in keys]
        sets = {name: [f"ood.{group}.{name}"] for group, names in self.groups.items() for name in names}
        if scope in sets and groups.get(scope, sets[scope]) != sets[scope]:
            raise self.reader.document.error(place[:-1], "a set and a group have this name. Rename one.")
        self._require(place[:-1], "OOD set or group", [*sets, *groups])
        return (groups | sets).get(scope, [scope])

    def _require(self, place: Place, noun: str, known: Sequence[str] | Mapping[str, Any], step: str = "") -> None:
        """What --set may have taken away is let through, and is shown as not measured."""
        changed = any(each[0] != "published" for each in self.reader.document.overridden)
        if place[-1] not in known and not changed:
            hint = step or f" {suggest(place[-1], known)}"
            raise self.reader.document.error(place, f"the spec has no such {noun}.{hint}")

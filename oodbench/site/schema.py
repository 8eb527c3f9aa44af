"""What the files of a leaderboard may hold. They come from strangers, so everything is checked and nothing is run."""

from collections.abc import Collection
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from oodbench.metrics import NAME, STANDARD
from oodbench.results.bootstrap import METRICS, PACKED
from oodbench.results.ranking import EntrySummary, stack
from oodbench.results.text import command
from oodbench.site.curves import BINS, KEPT, auroc_bounds

Percent = Annotated[float, Field(ge=0, le=100)]
Count = Annotated[int, Field(ge=1, le=10**12)]
Thousandths = Annotated[int, Field(ge=0, le=1000)]


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class ScoredSet(Record):
    fingerprint: str
    count: Count
    units: Count
    histogram: list[Thousandths] = Field(min_length=BINS, max_length=BINS)  # of the first run


class OodResult(ScoredSet):
    name: str
    group: str
    metrics: dict[str, list[Percent]]  # a figure per run
    replicates: dict[str, Annotated[str, Field(pattern=PACKED)]]  # of the mean over runs
    roc: list[Thousandths] = Field(min_length=len(KEPT), max_length=len(KEPT))  # the mean over runs


class FurtherMetric(Record):
    """A metric from a plugin."""

    label: str
    direction: Literal[1, -1]
    units: Count | None  # what it rests on, if it belongs to no OOD set


class Recipe(Record):
    """What it takes to get the same figures again."""

    spec: str
    plugins: list[str]
    precision: str
    model: Any  # as the spec gives it
    weights: list[str]  # their fingerprint in each run
    postprocessor: dict[str, str | None]  # its plugin, package, version and source digest
    params: list[dict[str, Any]]  # the postprocessor's, in each run


class EntryFile(Record):
    """One entry of the leaderboard: a model and a postprocessor on one benchmark, over all its seeds."""

    benchmark: str
    fingerprint: str
    model: str
    postprocessor: str
    seeds: list[int]  # empty if no seed affects it
    id_accuracy: Percent | None
    recipe: Recipe
    created: str
    device: str
    versions: dict[str, str]
    seconds: dict[str, Annotated[float, Field(ge=0, le=1e9)]]
    score_range: list[float] = Field(min_length=2, max_length=2)
    id: ScoredSet
    ood: list[OodResult] = Field(min_length=1)
    # Version 1 had none of these.
    metrics: dict[Annotated[str, Field(pattern=NAME)], FurtherMetric] = {}
    overlaps: list[str] = []
    folds: bool = False  # whether the seeds also chose the data

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if not 0 < self.score_range[1] - self.score_range[0] < np.inf:
            raise ValueError("score_range must rise")
        for name in self.metrics.keys() & STANDARD.keys():
            raise ValueError(f"{name} is a standard metric, which an entry cannot define")
        for ood in self.ood:
            _check_metrics(ood.metrics, max(len(self.seeds), 1), f"'{ood.name}'", "run", self.metrics)
            with_intervals = {name for name in ood.metrics if name.endswith(METRICS) or name in self.metrics}
            if set(ood.replicates) != with_intervals or not with_intervals.issuperset(METRICS):
                raise ValueError(f"'{ood.name}' needs {', '.join(METRICS)}, and replicates for each metric but AUPR")
            least, most = auroc_bounds(ood.roc)
            if not least <= sum(ood.metrics["auroc"]) / len(ood.metrics["auroc"]) <= most:
                raise ValueError(f"the AUROC of '{ood.name}' does not agree with its ROC curve")
        return self

    @property
    def command(self) -> str:
        """Put together here and quoted, so that a file cannot offer its reader any other program to paste."""
        options = {"only": self.postprocessor, "plugin": self.recipe.plugins, "precision": self.recipe.precision}
        return command(self.recipe.spec, options)

    def summary(self) -> EntrySummary:
        """Its AUROCs, ready to be ranked."""
        values = {"auroc": np.array([ood.metrics["auroc"] for ood in self.ood])}
        deviations = {"auroc": stack([ood.replicates["auroc"] for ood in self.ood])}
        return EntrySummary(
            self.model, self.postprocessor, self.seeds, self.id_accuracy, values, deviations, folds=self.folds
        )


class PublishedSet(Record):
    name: str
    group: str


class PublishedRow(Record):
    model: str
    postprocessor: str
    id_accuracy: Percent | None = None
    metrics: dict[str, list[Percent]]  # a figure per set


class Published(Record):
    """A table that others measured. It has no replicates, and is never ranked with ours."""

    title: str
    source: str = Field(min_length=1)
    note: str = ""
    beside: list[str]  # the names of the benchmarks on whose pages it is shown too
    sets: list[PublishedSet] = Field(min_length=1)
    rows: list[PublishedRow] = Field(min_length=1)

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        for row in self.rows:
            _check_metrics(row.metrics, len(self.sets), f"'{row.postprocessor}'", "set")
        return self


def _check_metrics(
    metrics: dict[str, list[float]], count: int, owner: str, each: str, further: Collection[str] = ()
) -> None:
    if "auroc" not in metrics:
        raise ValueError(f"{owner} has no auroc")
    for name, figures in metrics.items():
        if name not in STANDARD and name not in further:
            raise ValueError(f"{owner} has the unknown metric '{name}'")
        if len(figures) != count:
            raise ValueError(f"{owner} needs one {name} per {each}")

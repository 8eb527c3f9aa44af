"""What a run found."""

from __future__ import annotations

from collections.abc import MutableMapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from oodbench.errors import UserError, suggest
from oodbench.metrics import STANDARD, MetricInfo, threshold95
from oodbench.results.bootstrap import unpack
from oodbench.results.intervals import interval, sample_size, standard_error
from oodbench.results.overlap import Overlap

if TYPE_CHECKING:
    from os import PathLike

    import pandas

ID_TEST = "id.test"
ID_ACCURACY = "id_accuracy"
# What a row holds beside its metrics and their intervals.
ROW_KEYS = {
    *("benchmark", "model", "postprocessor", "group", "ood", "seed", "params", "status", "reason", ID_ACCURACY),
    *("absent", "published", "seeded", "partial", "overlaps", "leak"),
}

Status = Literal["ok", "skipped", "failed"]
Role = Literal["train", "val", "calibration", "tuning", "test", "shifted", "ood"]


@dataclass
class SetInfo:
    """One data set of a run. Its key is its place in the spec: `id.test`, `id.shifted.blur`, `ood.GROUP.NAME`."""

    key: str
    role: Role
    name: str
    group: str | None
    count: int
    fingerprint: str
    params: dict[str, Any]
    # Per-sample arrays of a scored set. `ids` is always there, and `labels` (class names) if it has any.
    # `units` names what is resampled together (a patient).
    # Bags add `offsets` and `instance_ids`, and where known `foreign` (which instances are OOD) and `coords`.
    arrays: MutableMapping[str, NDArray[Any]] = field(default_factory=dict, repr=False)
    units: int = 0  # how many are resampled independently; set by `measure`
    # If its samples differ by seed, each seed's set. This one then has no arrays, a fingerprint of them all, their
    # mean count, and the units that are in any of them.
    by_seed: dict[int, SetInfo] = field(default_factory=dict, repr=False)

    def at(self, seed: int | None = None) -> SetInfo:
        """The set as it was under this seed, or else under the first."""
        if self.by_seed and seed is not None and seed not in self.by_seed:
            raise UserError(f"{self.key} has no seed {seed}. {suggest('', map(str, self.by_seed))}")
        return next((info for own, info in self.by_seed.items() if seed in (None, own)), self)


@dataclass
class Entry:
    """One model, postprocessor and seed."""

    model: str
    postprocessor: str
    seed: int
    seeded: bool  # whether any seed affects it; if none does, it appears once
    params: dict[str, Any] = field(default_factory=dict)
    status: Status = "ok"
    reason: str | None = None
    id_accuracy: float | None = None
    sweep: list[dict[str, Any]] = field(default_factory=list)  # `params`, and `auroc` or the `reason` it was left out
    provenance: dict[str, Any] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)  # `tune`, `fit` and `score`, as first computed
    # By set key. An entry that failed on one OOD set keeps its scores on the others.
    failures: dict[str, str] = field(default_factory=dict)
    scores: MutableMapping[str, NDArray[np.float64]] = field(default_factory=dict, repr=False)
    instance_scores: MutableMapping[str, NDArray[np.float64]] = field(default_factory=dict, repr=False)
    # The model's own, whatever the method. `predictions` has the head's column for each sample, by set key. `arrays`
    # has each column's name as `classes`, and the `targets` and `confidence` of id.test, as a metric is given them.
    predictions: MutableMapping[str, NDArray[np.int32]] = field(default_factory=dict, repr=False)
    arrays: MutableMapping[str, NDArray[Any]] = field(default_factory=dict, repr=False)
    # By set key and metric; set by `measure`. Replicates are packed bootstrap deviations.
    metrics: dict[str, dict[str, float]] = field(default_factory=dict)
    replicates: dict[str, dict[str, str]] = field(default_factory=dict, repr=False)
    absent: dict[str, dict[str, str]] = field(default_factory=dict)  # why a metric of the spec does not apply
    units: dict[str, int] = field(default_factory=dict)  # behind each metric that belongs to no OOD set
    fold: bool = False  # whether its seed also chose the data

    @property
    def name(self) -> str:
        return f"{self.model}/{self.postprocessor}"

    def outcome(self, key: str) -> tuple[Status, str | None]:
        """The status on one OOD set, and the reason if it is not ok."""
        if key in self.metrics:
            return "ok", None
        reason = self.failures.get(key) or self.reason or next(iter(self.failures.values()), "it has no scores")
        return "skipped" if self.status == "skipped" else "failed", reason


@dataclass(frozen=True)
class PublishedFigure:
    """A figure that others measured, as a spec gives it."""

    model: str
    postprocessor: str | None  # None for the model's `id_accuracy`
    scope: str | None  # the name of an OOD set or a group; None for all sets, or for a metric that belongs to none
    sets: list[str]  # the keys of the OOD sets that it is the mean over
    metric: str
    value: float
    source: str


@dataclass
class Results:
    """A finished run.

    `metric(name)` gives any metric's label and direction, and `metrics` has those that the spec lists. `overlaps` has
    what the sets share; `caveats` has that and `partial` as the sentences that belong under every table, and `mark` as
    a few words. `published` has the spec's published figures, and `measured(figure)` gives the run's own beside one.
    """

    benchmark: str
    fingerprint: str  # of the data sets' content alone
    partial: list[str]  # why the run is not the whole benchmark; empty if it is
    sets: dict[str, SetInfo]
    entries: list[Entry]
    warnings: list[str]
    # `spec` (the mapping as run), `spec_name`, `spec_folder`, `data_root`, `plugins`, `command`, `created`, `device`,
    # `precision`, `versions`, `computed` and `seconds`.
    provenance: dict[str, Any]
    folder: Path | None = None  # where it was saved or loaded from
    metrics: dict[str, MetricInfo] = field(default_factory=dict)
    overlaps: list[Overlap] = field(default_factory=list)
    published: list[PublishedFigure] = field(default_factory=list)

    def metric(self, name: str) -> MetricInfo:
        """A metric's `label`, its `direction` (1 if higher is better, else -1), and whether it is `per_set`."""
        known = STANDARD | {ID_ACCURACY: MetricInfo("ID acc.", 1, per_set=False)} | self.metrics
        if name not in known:
            raise UserError(f"The results have no metric '{name}'. {suggest(name, known)}")
        return known[name]

    @property
    def leaks(self) -> list[Overlap]:
        return [overlap for overlap in self.overlaps if overlap.leak]

    @property
    def caveats(self) -> list[str]:
        return [*(f"Partial: {reason}" for reason in self.partial), *(overlap.note for overlap in self.overlaps)]

    @property
    def mark(self) -> str:
        """Such as "PARTIAL, LEAK". It is empty for a whole run on disjoint sets."""
        marks = {"PARTIAL": self.partial, "LEAK" if self.leaks else "OVERLAP": self.overlaps}
        return ", ".join(mark for mark, causes in marks.items() if causes)

    def measured(self, figure: PublishedFigure) -> float | None:
        """The mean over the figure's sets and over seeds, or None if the run lacks any part of it."""
        runs = [run for run in self.entries if run.model == figure.model]
        runs = [run for run in runs if figure.postprocessor in (None, run.postprocessor)]
        if figure.metric == ID_ACCURACY:
            values = list({run.seed: run.id_accuracy for run in runs}.values())
        else:
            keys = figure.sets or [info.key for info in self.with_role("ood")]
            values = [run.metrics.get(key, {}).get(figure.metric) for run in runs for key in keys]
        return float(np.mean(np.array(values))) if values and None not in values else None

    def with_role(self, role: Role) -> list[SetInfo]:
        return [info for info in self.sets.values() if info.role == role]

    @property
    def rows(self) -> list[dict[str, Any]]:
        """One object per model, postprocessor, OOD set and seed."""
        return [self._row(entry, info) for entry in self.entries for info in self.with_role("ood")]

    def _row(self, entry: Entry, info: SetInfo) -> dict[str, Any]:
        status, reason = entry.outcome(info.key)
        row: dict[str, Any] = {
            "benchmark": self.benchmark,
            "model": entry.model,
            "postprocessor": entry.postprocessor,
            "group": info.group,
            "ood": info.name,
            "seed": entry.seed,
            "params": entry.params,
            "status": status,
        }
        context: dict[str, Any] = {"seeded": entry.seeded, "partial": bool(self.partial)}
        if self.overlaps:
            context |= {"overlaps": [str(overlap) for overlap in self.overlaps], "leak": bool(self.leaks)}
        if status != "ok":
            return {**row, "reason": reason, **context}
        metrics, size = (
            entry.metrics[info.key],
            sample_size(*(each.at(entry.seed).units for each in (self.sets[ID_TEST], info))),
        )
        row |= {ID_ACCURACY: entry.id_accuracy, **metrics}
        for name, text in entry.replicates[info.key].items():
            bounds = interval(metrics[name], standard_error(unpack(text)), entry.units.get(name, size))
            row[f"{name}_interval"] = [float(bound) for bound in bounds]
        published = {
            figure.metric: figure.value
            for figure in self.published
            if figure.model == entry.model
            and figure.postprocessor in (None, entry.postprocessor)
            and figure.sets in ([], [info.key])
        }
        optional = {"absent": entry.absent.get(info.key), "published": published}
        return row | {name: value for name, value in optional.items() if value} | context

    def frame(self) -> pandas.DataFrame:
        """The rows as a pandas table."""
        try:
            import pandas
        except ModuleNotFoundError as error:
            raise UserError("Results.frame needs pandas: pip install pandas") from error
        return pandas.DataFrame(self.rows)

    def find(self, name: str) -> list[Entry]:
        """The entries, one per seed, of `model/postprocessor`. The model can be left out if only one has the method."""
        found = [entry for entry in self.entries if entry.name == name]
        found = found or [entry for entry in self.entries if entry.postprocessor == name]
        if not found:
            known = {entry.name if "/" in name else entry.postprocessor for entry in self.entries}
            raise UserError(f"The results have no entry '{name}'. {suggest(name, known)}")
        if len(names := sorted({entry.name for entry in found})) > 1:
            raise UserError(f"'{name}' ran on several models. Choose from: {', '.join(names)}.")
        return found

    def entry(self, name: str, seed: int | None = None) -> Entry:
        """One entry by name, with this seed or else its first."""
        entries = self.find(name)
        for entry in entries:
            if seed in (None, entry.seed) or not entry.seeded:
                return entry
        raise UserError(f"'{name}' has no seed {seed}. {suggest('', (str(entry.seed) for entry in entries))}")

    def scores(self, name: str, dataset: str = ID_TEST, seed: int | None = None) -> NDArray[np.float64]:
        """An entry's score for each sample of a set, which is given by its key or name. Higher means ID."""
        scores = self.entry(name, seed).scores
        return scores[self._scored_set(scores, dataset).key]

    def predictions(self, name: str, dataset: str = ID_TEST, seed: int | None = None) -> NDArray[np.str_]:
        """The class that an entry's model puts each sample of a set in. A class with no name has its column's."""
        if not (entry := self.entry(name, seed)).predictions:
            raise UserError(f"The results hold no predictions for '{entry.name}'.")
        return entry.arrays["classes"][entry.predictions[self._scored_set(entry.predictions, dataset).key]]

    def labels(self, dataset: str = ID_TEST, seed: int | None = None) -> NDArray[np.str_]:
        """The class of each sample of a scored set, or "" for one that has none."""
        info = self._scored_set({key: info for key, info in self.sets.items() if info.at().arrays}, dataset).at(seed)
        if "labels" not in info.arrays:
            raise UserError(f"The results hold no labels for {info.key}.")
        return info.arrays["labels"]

    def flagged(self, entry: str | Entry, dataset: str, limit: int | None = None) -> list[dict[str, Any]]:
        """The instances of a set's bags that score under 95% of id.test's instances, the most foreign first."""
        entry = self.entry(entry) if isinstance(entry, str) else entry
        if ID_TEST not in entry.instance_scores:
            raise UserError(f"'{entry.name}' does not score instances.")
        info = self._scored_set(entry.instance_scores, dataset).at(entry.seed)
        scores = entry.instance_scores[info.key]
        low = np.flatnonzero(scores < threshold95(entry.instance_scores[ID_TEST]))
        low = low[np.argsort(scores[low], kind="stable")][:limit]
        columns = {
            "bag": info.arrays["ids"][np.searchsorted(info.arrays["offsets"], low, "right") - 1],
            "instance": info.arrays["instance_ids"][low],
            "score": scores[low],
            **{known: info.arrays[known][low] for known in ("coords", "foreign") if known in info.arrays},
        }
        records = zip(*(column.tolist() for column in columns.values()), strict=True)
        return [dict(zip(columns, record, strict=True)) for record in records]

    def _scored_set(self, scores: MutableMapping[str, Any], dataset: str) -> SetInfo:
        keys = [dataset] if dataset in scores else [key for key in scores if self.sets[key].name == dataset]
        if len(keys) != 1:
            raise UserError(f"'{dataset}' does not name one set with scores. {suggest('', keys or scores)}")
        return self.sets[keys[0]]

    def save(self, folder: str | PathLike[str]) -> Path:
        """Write results.json, and the per-sample scores beside it. Returns the path of results.json."""
        from oodbench.results.storage import save

        return save(self, Path(folder))

    @staticmethod
    def load(path: str | PathLike[str], *more: str | PathLike[str]) -> Results:
        """Read a results.json, a run's folder, or the newest run in a folder of runs. Scores load on first use.

        Several runs on the same data are merged into one.
        """
        from oodbench.results.merging import merge
        from oodbench.results.storage import load

        return merge(load(Path(each).expanduser()) for each in (path, *more))

    def _repr_html_(self) -> str:
        from oodbench.results.tables import as_html

        return as_html(self)

"""What a run found."""

from __future__ import annotations

from collections.abc import MutableMapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from oodbench.errors import UserError, suggest
from oodbench.metrics import threshold95
from oodbench.results.bootstrap import unpack
from oodbench.results.intervals import interval, sample_size, standard_error

if TYPE_CHECKING:
    from os import PathLike

    import pandas

ID_TEST = "id.test"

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
    # Per-sample arrays of a scored set. `ids` is always there. `units` names what is resampled together (a patient).
    # Bags add `offsets` and `instance_ids`, and where known `foreign` (which instances are OOD) and `coords`.
    arrays: MutableMapping[str, NDArray[Any]] = field(default_factory=dict, repr=False)
    units: int = 0  # how many are resampled independently; set by `measure`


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
    # By set key and metric; set by `measure`. Replicates are packed bootstrap deviations.
    metrics: dict[str, dict[str, float]] = field(default_factory=dict)
    replicates: dict[str, dict[str, str]] = field(default_factory=dict, repr=False)

    @property
    def name(self) -> str:
        return f"{self.model}/{self.postprocessor}"

    def outcome(self, key: str) -> tuple[Status, str | None]:
        """The status on one OOD set, and the reason if it is not ok."""
        if key in self.metrics:
            return "ok", None
        reason = self.failures.get(key) or self.reason or next(iter(self.failures.values()), "it has no scores")
        return "skipped" if self.status == "skipped" else "failed", reason


@dataclass
class Results:
    """A finished run."""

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

    def with_role(self, role: Role) -> list[SetInfo]:
        return [info for info in self.sets.values() if info.role == role]

    @property
    def rows(self) -> list[dict[str, Any]]:
        """One object per model, postprocessor, OOD set and seed."""
        return [self._row(entry, info) for entry in self.entries for info in self.with_role("ood")]

    def _row(self, entry: Entry, info: SetInfo) -> dict[str, Any]:
        status, reason = entry.outcome(info.key)
        row = {
            "benchmark": self.benchmark,
            "model": entry.model,
            "postprocessor": entry.postprocessor,
            "group": info.group,
            "ood": info.name,
            "seed": entry.seed,
            "params": entry.params,
            "status": status,
        }
        context = {"seeded": entry.seeded, "partial": bool(self.partial)}
        if status != "ok":
            return {**row, "reason": reason, **context}
        metrics, size = entry.metrics[info.key], sample_size(self.sets[ID_TEST].units, info.units)
        intervals = {
            f"{name}_interval": [float(bound) for bound in interval(metrics[name], standard_error(unpack(text)), size)]
            for name, text in entry.replicates[info.key].items()
        }
        return {**row, "id_accuracy": entry.id_accuracy, **metrics, **intervals, **context}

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

    def flagged(self, entry: str | Entry, dataset: str, limit: int | None = None) -> list[dict[str, Any]]:
        """The instances of a set's bags that score under 95% of id.test's instances, the most foreign first."""
        entry = self.entry(entry) if isinstance(entry, str) else entry
        if ID_TEST not in entry.instance_scores:
            raise UserError(f"'{entry.name}' does not score instances.")
        info = self._scored_set(entry.instance_scores, dataset)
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
    def load(path: str | PathLike[str]) -> Results:
        """Read a results.json, a run's folder, or the newest run in a folder of runs. Scores load on first use."""
        from oodbench.results.storage import load

        return load(Path(path).expanduser())

    def _repr_html_(self) -> str:
        from oodbench.results.tables import as_html

        return as_html(self)

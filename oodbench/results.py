"""What a run found, and how it is stored."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Status = Literal["ok", "skipped", "failed"]
Role = Literal["train", "val", "calibration", "tuning", "test", "shifted", "ood"]


@dataclass
class SetInfo:
    """One data set of a run. Its key is its place in the spec: `id.test`, `id.shifted.blur`, `ood.near.cifar100`."""

    key: str
    role: Role
    name: str
    group: str | None
    count: int
    fingerprint: str
    params: dict[str, Any]
    # Per-sample arrays of a scored set. `ids` is always there. `units` names what is resampled together (a patient).
    # Bags add `offsets` and `instance_ids`, and where known `foreign` (which instances are OOD) and `coords`.
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)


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
    scores: dict[str, NDArray[np.float64]] = field(default_factory=dict)
    instance_scores: dict[str, NDArray[np.float64]] = field(default_factory=dict)


@dataclass
class Results:
    """A finished run."""

    benchmark: str
    fingerprint: str  # of the data sets' content alone
    partial: list[str]  # why the run is not the whole benchmark; empty if it is
    sets: dict[str, SetInfo]
    entries: list[Entry]
    warnings: list[str]
    # `spec` (the mapping as run), `spec_folder`, `data_root`, `command`, `created`, `device`, `precision`,
    # `versions` and `seconds`.
    provenance: dict[str, Any]
    folder: Path | None = None  # where it was saved or loaded from

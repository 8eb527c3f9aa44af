"""Who leads, by how much, and whether the lead survives noise and other ways of averaging."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from oodbench.results.bootstrap import unpack
from oodbench.results.intervals import (
    Floats,
    critical_value,
    interval,
    paired_error,
    sample_size,
    seed_error,
    standard_error,
)
from oodbench.results.results import ID_TEST, Entry, Results

Weighting = Literal["set", "group", "image"]
WEIGHTINGS: tuple[Weighting, ...] = ("set", "group", "image")


@dataclass(frozen=True)
class OodSet:
    name: str
    group: str
    count: int
    units: int


@dataclass
class EntrySummary:
    """A model and a postprocessor, with a figure on every OOD set in each of its runs."""

    model: str
    postprocessor: str
    seeds: list[int]  # empty if no seed affects it
    id_accuracy: float | None
    values: dict[str, Floats]  # by metric: sets × runs; NaN where the metric does not apply to a set
    deviations: dict[str, Floats]  # by metric: sets × replicates, of the mean over runs
    units: dict[str, int] = field(default_factory=dict)  # behind each metric that belongs to no OOD set
    folds: bool = False  # whether the seeds also chose the data

    @classmethod
    def of(cls, runs: Sequence[Entry], keys: Sequence[str]) -> EntrySummary:
        first = runs[0]
        values, deviations = {}, {}
        for name in dict.fromkeys(name for key in keys for name in first.metrics[key]):
            figures = np.array([[run.metrics[key].get(name, np.nan) for run in runs] for key in keys])
            if not np.isfinite(figures).all(axis=1).any():
                continue  # on no set does every run have it
            values[name] = figures
            if all(name in run.replicates[key] for run in runs for key in keys if name in run.metrics[key]):
                deviations[name] = np.mean([stack([run.replicates[key].get(name) for key in keys]) for run in runs], 0)
        units = {name: min(run.units[name] for run in runs) for name in first.units if name in values}
        accuracies = [run.id_accuracy for run in runs if run.id_accuracy is not None]
        accuracy = float(np.mean(accuracies)) if accuracies else None
        seeds = [run.seed for run in runs] if first.seeded else []
        return cls(first.model, first.postprocessor, seeds, accuracy, values, deviations, units, first.fold)

    def averaged(self, metric: str, weights: Floats) -> tuple[Floats, Floats]:
        """The weighted mean over sets, in each run and in each replicate."""
        counted = weights > 0
        return weights[counted] @ self.values[metric][counted], weights[counted] @ self.deviations[metric][counted]


def stack(packed: Sequence[str | None]) -> Floats:
    """Packed deviations as rows, with NaN for those that are absent."""
    return np.array(np.broadcast_arrays(*(unpack(text) if text else np.nan for text in packed)))


@dataclass(frozen=True)
class Mean:
    """A metric averaged over sets within each run, then over runs."""

    value: float
    low: float  # the 95% interval, for the sampling of test data alone
    high: float
    over_seeds: float | None  # the standard deviation between runs
    over_sets: float | None


@dataclass(frozen=True)
class Difference:
    """One entry's mean less another's."""

    value: float
    sampling_error: float
    seed_error: float

    @property
    def error(self) -> float:
        return math.hypot(self.sampling_error, self.seed_error)


@dataclass(frozen=True)
class RankedEntry:
    entry: EntrySummary
    rank: int
    auroc: Mean
    level: bool  # whether it is the leader or cannot be told from it
    best_rank: int  # under the other ways of averaging
    worst_rank: int


@dataclass
class Ranking:
    """Entries on the same data."""

    id_units: int
    sets: list[OodSet]
    entries: list[EntrySummary]

    @classmethod
    def of(cls, results: Results) -> Ranking:
        infos = results.with_role("ood")
        keys = [info.key for info in infos]
        return cls(
            results.sets[ID_TEST].units if ID_TEST in results.sets else 0,
            [OodSet(info.name, info.group or "ood", info.count, info.units) for info in infos],
            [EntrySummary.of(runs, keys) for runs in runs_of(results) if is_whole(runs)],
        )

    @property
    def groups(self) -> list[str]:
        return list(dict.fromkeys(ood.group for ood in self.sets))

    def weights(self, by: Weighting = "set", groups: Iterable[str] | None = None) -> Floats:
        """Each set's share of a mean that weighs every set, group or image of these groups equally."""
        sizes, counted = Counter(ood.group for ood in self.sets), set(self.groups if groups is None else groups)
        shares = [{"set": 1, "group": 1 / sizes[ood.group], "image": ood.count}[by] for ood in self.sets]
        weights = np.array(shares, np.float64) * [ood.group in counted for ood in self.sets]
        return np.asarray(weights / weights.sum())

    def weights_for(self, entry: EntrySummary, metric: str) -> Floats | None:
        """Equal shares for the sets on which this entry has this metric, if there are any."""
        if metric not in entry.values:
            return None
        measured = np.isfinite(entry.values[metric]).all(axis=1)
        return np.asarray(measured / measured.sum()) if measured.any() else None

    def size(self, weights: Floats) -> float:
        return sample_size(self.id_units, [ood.units for ood in self.sets], weights)

    def mean(self, entry: EntrySummary, metric: str, weights: Floats) -> Mean:
        runs, deviations = entry.averaged(metric, weights)
        sets = entry.values[metric][weights > 0].mean(axis=1)
        low, high = interval(runs.mean(), standard_error(deviations), entry.units.get(metric) or self.size(weights))
        over_seeds = float(runs.std(ddof=1)) if len(runs) > 1 else None
        over_sets = float(sets.std(ddof=1)) if len(sets) > 1 and metric not in entry.units else None
        return Mean(float(runs.mean()), float(low), float(high), over_seeds, over_sets)

    def difference(self, first: EntrySummary, second: EntrySummary, metric: str, weights: Floats) -> Difference:
        ours, our_deviations = first.averaged(metric, weights)
        theirs, their_deviations = second.averaged(metric, weights)
        size = min(entry.units.get(metric) or self.size(weights) for entry in (first, second))
        sampling = float(paired_error(our_deviations, their_deviations, size))
        # Two methods on the same trained networks, or on the same folds, rise and fall together from seed to seed.
        paired = first.seeds == second.seeds and (first.model == second.model or first.folds)
        seeds = seed_error(ours - theirs) if paired else math.hypot(seed_error(ours), seed_error(theirs))
        return Difference(float(ours.mean() - theirs.mean()), sampling, seeds)

    def ranked(self) -> list[RankedEntry]:
        """The entries by AUROC, with every set weighed equally."""
        if not self.entries:
            return []
        aurocs = np.array([entry.values["auroc"].mean(axis=1) for entry in self.entries])
        ranks = np.array([_ranks(aurocs @ weights) for weights in self._averages()])
        order = np.argsort(ranks[0], kind="stable")
        leader, weights, critical = self.entries[order[0]], self.weights(), critical_value(len(order) - 1)

        def row(entry: EntrySummary, ranks: list[int]) -> RankedEntry:
            lead = self.difference(leader, entry, "auroc", weights)
            level = lead.value <= critical * lead.error
            return RankedEntry(entry, ranks[0], self.mean(entry, "auroc", weights), level, min(ranks), max(ranks))

        return [row(self.entries[index], ranks[:, index].tolist()) for index in order]

    def _averages(self) -> list[Floats]:
        groups = set(self.groups)
        without_one = [self.weights("set", groups - {group}) for group in self.groups if len(groups) > 1]
        return [*(self.weights(by) for by in WEIGHTINGS), *without_one]


def _ranks(values: Floats) -> NDArray[np.intp]:
    """1 for the highest. Values that differ only by rounding share a rank."""
    return 1 + len(values) - np.searchsorted(np.sort(values), values + 1e-9, "right")


def runs_of(results: Results) -> list[list[Entry]]:
    """The entries of each model and postprocessor: one per seed, or just one if no seed affects it."""
    runs: dict[tuple[str, str], list[Entry]] = defaultdict(list)
    for entry in results.entries:
        known = runs[entry.model, entry.postprocessor]
        if entry.seeded or not known or entry.status != "ok":
            known.append(entry)
    return list(runs.values())


def is_whole(runs: Sequence[Entry]) -> bool:
    """Whether every seed scored every set. Anything less gets no mean and no rank."""
    return all(run.status == "ok" and not run.failures and run.metrics for run in runs)

"""A paired test between two entries, from their per-sample scores."""

import math
import textwrap
from dataclasses import dataclass, replace

import numpy as np

from oodbench.errors import UserError, suggest
from oodbench.metrics import STANDARD, MetricInfo
from oodbench.results.bootstrap import METRICS
from oodbench.results.intervals import Floats, critical_value
from oodbench.results.measurement import measure
from oodbench.results.ranking import EntrySummary, Ranking, is_whole
from oodbench.results.results import ID_TEST, Results
from oodbench.results.tables import WIDTH, Column, grid
from oodbench.results.text import printable

REPLICATES = 2000


@dataclass(frozen=True)
class Gap:
    """The first entry's figure less the second's."""

    scope: str  # a set, a group's mean, or the mean over all sets
    first: float
    second: float
    difference: float
    low: float
    high: float
    sampling_error: float
    seed_error: float
    p: float  # two-sided; for a set or a group, times the number of those


@dataclass(frozen=True)
class Comparison:
    first: str
    second: str
    metric: str
    partial: bool
    overall: Gap
    parts: list[Gap]
    about: MetricInfo
    overlaps: list[str]

    @property
    def verdict(self) -> str:
        gap, label = self.overall, self.about.label
        if gap.p >= 0.05:
            return f"{self.first} and {self.second} cannot be told apart by {label} (p {_p(gap.p, '= ')})."
        ahead = gap.difference * self.about.direction > 0
        winner, loser = (self.first, self.second) if ahead else (self.second, self.first)
        return f"{winner} is better than {loser} by {abs(gap.difference):.2f} {label} (p {_p(gap.p, '= ')})."

    def __str__(self) -> str:
        gaps = [*self.parts, self.overall]
        columns = [
            Column(self.about.label, [gap.scope for gap in gaps], "left"),
            Column(self.first, [f"{gap.first:.2f}" for gap in gaps]),
            Column(self.second, [f"{gap.second:.2f}" for gap in gaps]),
            Column("Difference", [f"{gap.difference:+.2f}" for gap in gaps]),
            Column("95% CI", [f"{gap.low:+.2f} to {gap.high:+.2f}" for gap in gaps]),
            Column("p", [_p(gap.p) for gap in gaps]),
        ]
        notes = {
            self.verdict: True,
            f"Each p above the last line is corrected for {len(self.parts)} tests.": bool(self.parts),
            f"The overall standard error is {self.overall.sampling_error:.2f} from the test data and "
            f"{self.overall.seed_error:.2f} from the seeds, allowing for how few they are.": self.overall.seed_error
            > 0,
            "The run is partial.": self.partial,
            **dict.fromkeys(self.overlaps, True),
        }
        lines = (textwrap.fill(printable(note), WIDTH) for note, applies in notes.items() if applies)
        return "\n".join([grid(columns), "", *lines])


def _p(value: float, equals: str = "") -> str:
    return "< 0.001" if value < 0.001 else f"{equals}{value:.3f}"


def compare(
    results: Results, first: str, second: str, metric: str = "auroc", other: Results | None = None
) -> Comparison:
    """Test whether two entries differ. The second is looked up in `other` if that is given."""
    other = other or results
    testable = [name for name in STANDARD | results.metrics if name.endswith(METRICS) or name not in STANDARD]
    if metric not in testable:
        step = "" if metric in STANDARD else " A further metric must be among the `metrics` of the run's spec."
        raise UserError(f"There is no test for '{metric}'. {suggest(metric, testable)}{step}")
    if (about := results.metric(metric)) != other.metrics.get(metric, about):
        raise UserError(f"The two runs mean different things by '{metric}'. Choose another --metric.")
    if _data(other) != _data(results):
        raise UserError("The two runs were tested on different data, so their scores do not pair. Use one spec's sets.")
    keys = [info.key for info in results.with_role("ood")]
    ours, theirs = _remeasure(results, first, keys), _remeasure(other, second, keys)
    ranking = replace(Ranking.of(results), entries=[ours, theirs])
    weights, their_weights = ranking.weights_for(ours, metric), ranking.weights_for(theirs, metric)
    if weights is None or their_weights is None or not np.array_equal(weights, their_weights):
        runs = [*results.find(first), *other.find(second)]
        reason = next((f": {own[metric]}" for run in runs for own in run.absent.values() if metric in own), "")
        raise UserError(f"'{first}' and '{second}' do not both have {metric}{reason}. Choose another --metric.")

    def gap(scope: str, weights: Floats, tests: int) -> Gap:
        found = ranking.difference(ours, theirs, metric, weights)
        means = (ranking.mean(entry, metric, weights).value for entry in (ours, theirs))
        reach, p = critical_value() * found.error, tests * math.erfc(abs(found.value) / found.error / math.sqrt(2))
        bounds = max(found.value - reach, -100), min(found.value + reach, 100)
        return Gap(
            scope, next(means), next(means), found.value, *bounds, found.sampling_error, found.seed_error, min(p, 1)
        )

    scopes = _scopes(ranking, weights) if about.per_set else {}
    return Comparison(
        first,
        second + " (other run)" * (first == second and other is not results),
        metric,
        bool(results.partial or other.partial),
        gap("all sets" if about.per_set else ID_TEST, weights, 1),
        [gap(scope, shares, len(scopes)) for scope, shares in scopes.items()],
        about,
        list(dict.fromkeys(overlap.note for overlap in (*results.overlaps, *other.overlaps))),
    )


def _data(results: Results) -> dict[str, str]:
    return {key: info.fingerprint for key, info in results.sets.items() if info.role in ("test", "shifted", "ood")}


def _remeasure(results: Results, name: str, keys: list[str]) -> EntrySummary:
    """The standard metrics get more replicates than results keep. The others keep theirs, so they need no plugin."""
    runs = [replace(run) for run in results.find(name)]
    if unfinished := [run for run in runs if not is_whole([run])]:
        status, reason = unfinished[0].outcome("")
        raise UserError(f"'{name}' cannot be compared, as it was not run on every set ({status}: {reason}).")
    runs = runs if runs[0].seeded else runs[:1]
    measure(replace(results, entries=runs, warnings=[]), REPLICATES)
    return EntrySummary.of(runs, keys)


def _scopes(ranking: Ranking, overall: Floats) -> dict[str, Floats]:
    """The weights of each set, and of each group of several, where they say more than the overall mean."""
    scopes = {}
    for group in ranking.groups:
        members = np.flatnonzero(ranking.weights(groups=[group]) * overall)
        for index in members:
            scopes[f"{group}/{ranking.sets[index].name}"] = np.eye(len(overall))[index]
        if len(members) > 1:
            scopes[f"{group} (mean)"] = np.eye(len(overall))[members].mean(axis=0)
    return {scope: weights for scope, weights in scopes.items() if not np.allclose(weights, overall)}

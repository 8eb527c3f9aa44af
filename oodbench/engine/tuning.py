"""Fitting a postprocessor, and its grid search on `id.val` against `tuning`. No other set is within reach."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from torch import Tensor

from oodbench.contract.outputs import BATCH_INSTANCES, BATCH_ROWS
from oodbench.contract.plugins import Postprocessor
from oodbench.contract.reference import Reference
from oodbench.data.selection import shuffled
from oodbench.data.sources import Rows
from oodbench.engine.outputs import ModelOutputs
from oodbench.engine.scoring import BadScores, checked
from oodbench.errors import Skip
from oodbench.inference.hardware import seed_all
from oodbench.metrics import Scores, auroc
from oodbench.spec.spec import MethodSpec

# Points are scored together, batch by batch, so that they can share work, while their fitted state fits in this.
TOGETHER_BYTES = 1 << 30
KEYS = "id.val", "tuning"

Point = dict[str, Any]  # `params`, and then `auroc` or the `reason` that it was left out


@dataclass
class Trial:
    """A point, fitted. It is judged on the rows of `id.val` that it has not seen."""

    point: Point
    method: Postprocessor
    seen: Rows | list[int]
    scores: dict[str, list[Scores]] = field(default_factory=lambda: {key: [] for key in KEYS})

    def auroc(self) -> float:
        ours, theirs = (np.concatenate(self.scores[key]) for key in KEYS)
        return auroc(np.delete(ours, self.seen), theirs)


def fit(outputs: ModelOutputs, method: Postprocessor, seed: int, **changes: Any) -> Postprocessor:
    """A fitted copy of `method`. `changes` are made to what it is fitted on."""
    fitted = copy.deepcopy(method)
    seed_all(seed)
    fitted.fit(replace(_reference(outputs, fitted, seed), **changes))
    return fitted


def grid(outputs: ModelOutputs, spec: MethodSpec, seed: int) -> list[dict[str, Any]]:
    """The points to search."""
    method = copy.copy(spec.loaded())
    if outputs.plan.tunable and type(method).grid_for is not Postprocessor.grid_for:
        vars(method)["grid"] = method.grid_for(_reference(outputs, method, seed))
    return replace(spec, method=method).points(outputs.plan.tunable)


def sweep(
    outputs: ModelOutputs, method: Postprocessor, points: Sequence[Point], seed: int, advance: Callable[[int], None]
) -> None:
    together: list[list[Trial]] = []
    held = 0
    for point in points:
        with _left_out_if_impossible(point):
            together.append(_trials(outputs, _at(method, point["params"]), point, seed))
            held += sum(_size(trial.method) for trial in together[-1])
        if together and (held > TOGETHER_BYTES or point is points[-1]):
            _judge(outputs, together)
            advance(len(together))
            together, held = [], 0


def _reference(outputs: ModelOutputs, method: Postprocessor, seed: int) -> Reference:
    return replace(outputs.reference(method.probes(), seed), shapes=outputs.model.shapes)


def _trials(outputs: ModelOutputs, method: Postprocessor, point: Point, seed: int) -> list[Trial]:
    """One, or for a method that reads `id.val`, one on each half of it. A patient is never split."""
    val, samples = _reference(outputs, method, seed).val, outputs.plan.sets["id.val"]
    names, units = np.unique(samples.extras.get("units", np.arange(len(val))), return_inverse=True)
    trials, reads = [], list[None]()
    for half in np.array_split(shuffled(len(names), seed=0), 2):
        rows = np.flatnonzero(np.isin(units, half))
        fitted = fit(outputs, method, seed, _val=val.take(rows), _on_val=lambda: reads.append(None))
        if not reads:
            return [Trial(point, fitted, seen=[])]
        if len(names) < 2:
            raise Skip("it is fitted on id.val, whose one sample or patient leaves none to judge it on")
        trials.append(Trial(point, fitted, seen=rows))
    return trials


def _at(method: Postprocessor, params: Mapping[str, Any]) -> Postprocessor:
    try:
        return method.fresh(**params)
    except ValueError as error:
        raise Skip(str(error)) from error


@contextmanager
def _left_out_if_impossible(point: Point) -> Iterator[None]:
    try:
        yield
    except (Skip, BadScores) as reason:
        point["reason"] = str(reason)


def _judge(outputs: ModelOutputs, together: Sequence[Sequence[Trial]]) -> None:
    trials = [trial for own in together for trial in own]
    for key in KEYS:
        read = [outputs.on(key, trial.method.probes()) for trial in trials]
        for chunk in read[0].chunks(BATCH_ROWS, BATCH_INSTANCES):
            for trial, found in zip(trials, read, strict=True):
                if "reason" not in trial.point:
                    with _left_out_if_impossible(trial.point):
                        scores = trial.method.score(found.batch(chunk))
                        trial.scores[key].append(checked(scores, outputs.plan.sets[key].ids[chunk]))
    for own in together:
        if "reason" not in own[0].point:
            own[0].point["auroc"] = float(np.mean([trial.auroc() for trial in own]))


def _size(value: Any) -> int:
    if isinstance(value, Tensor):
        return value.nbytes
    value = vars(value) if isinstance(value, Postprocessor) else value
    return sum(map(_size, value.values() if isinstance(value, dict) else value if type(value) in (list, tuple) else ()))

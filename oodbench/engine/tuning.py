"""Fitting a postprocessor, and its grid search on `id.val` against `tuning`. No other set is within reach."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from torch import Tensor

from oodbench.contract.outputs import BATCH_INSTANCES, BATCH_ROWS
from oodbench.contract.plugins import Postprocessor
from oodbench.engine.outputs import ModelOutputs
from oodbench.engine.scoring import BadScores, checked
from oodbench.errors import Skip
from oodbench.inference.hardware import seed_all
from oodbench.metrics import Scores, auroc

# Points are scored together, batch by batch, so that they can share work, while their fitted state fits in this.
TOGETHER_BYTES = 1 << 30
KEYS = "id.val", "tuning"

Point = dict[str, Any]  # `params`, and then `auroc` or the `reason` that it was left out


def fit(outputs: ModelOutputs, method: Postprocessor, seed: int) -> Postprocessor:
    """A fitted copy of `method`."""
    fitted = copy.deepcopy(method)
    seed_all(seed)
    fitted.fit(outputs.reference(fitted.probes(), seed))
    return fitted


def sweep(
    outputs: ModelOutputs, method: Postprocessor, points: Sequence[Point], seed: int, advance: Callable[[int], None]
) -> None:
    together: list[tuple[Point, Postprocessor]] = []
    held = 0
    for point in points:
        with _left_out_if_impossible(point):
            together.append((point, fit(outputs, _at(method, point["params"]), seed)))
            held += _size(together[-1][1])
        if together and (held > TOGETHER_BYTES or point is points[-1]):
            _judge(outputs, together)
            advance(len(together))
            together, held = [], 0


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


def _judge(outputs: ModelOutputs, fitted: Sequence[tuple[Point, Postprocessor]]) -> None:
    scores: list[dict[str, list[Scores]]] = [{key: [] for key in KEYS} for _ in fitted]
    for key in KEYS:
        read = [outputs.on(key, method.probes()) for _, method in fitted]
        for chunk in read[0].chunks(BATCH_ROWS, BATCH_INSTANCES):
            for (point, method), found, own in zip(fitted, read, scores, strict=True):
                if "reason" not in point:
                    with _left_out_if_impossible(point):
                        own[key].append(checked(method.score(found.batch(chunk)), outputs.plan.sets[key].ids[chunk]))
    for (point, _), own in zip(fitted, scores, strict=True):
        if "reason" not in point:
            point["auroc"] = auroc(*(np.concatenate(own[key]) for key in KEYS))


def _size(value: Any) -> int:
    if isinstance(value, Tensor):
        return value.nbytes
    value = vars(value) if isinstance(value, Postprocessor) else value
    return sum(map(_size, value.values() if isinstance(value, dict) else value if type(value) in (list, tuple) else ()))

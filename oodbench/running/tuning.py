"""Grid search on `id.val` against `tuning`, by AUROC. No other set is within its reach."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor

from oodbench import progress
from oodbench.contract.outputs import BATCH_INSTANCES, BATCH_ROWS
from oodbench.contract.plugins import Postprocessor
from oodbench.errors import Skip
from oodbench.metrics import auroc
from oodbench.running.scoring import BadScores, Values, fit, score_batch

if TYPE_CHECKING:
    from oodbench.running.bench import Bench

# Points are scored together, batch by batch, so that they can share work, while their fitted state fits in this.
TOGETHER_BYTES = 1 << 30

Point = dict[str, Any]


def sweep(bench: Bench, method: Postprocessor, grid: Sequence[Mapping[str, Any]], seed: int, label: str) -> list[Point]:
    """Each point's `params`, with its `auroc` or the `reason` that it was left out."""
    points: list[Point] = [{"params": dict(params)} for params in grid]
    together: list[tuple[Point, Postprocessor]] = []
    held = 0
    with progress.bar(f"Tuning {label}", len(points), "points") as advance:
        for point in points:
            with _left_out_if_impossible(point):
                together.append((point, fit(bench, _at(method, point["params"]), seed)))
                held += _size(together[-1][1])
            if together and (held > TOGETHER_BYTES or point is points[-1]):
                _judge(bench, together, advance)
                together, held = [], 0
    return points


def best(points: Sequence[Point]) -> int | None:
    """The position of the first point that no other beats."""
    return max(
        (i for i, point in enumerate(points) if "auroc" in point), key=lambda i: points[i]["auroc"], default=None
    )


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


def _judge(bench: Bench, fitted: Sequence[tuple[Point, Postprocessor]], advance: Callable[[int], None]) -> None:
    keys = ("id.val", "tuning")
    scores: list[dict[str, list[Values]]] = [{key: [] for key in keys} for _ in fitted]
    for key in keys:
        for chunk in bench.outputs(key).chunks(BATCH_ROWS, BATCH_INSTANCES):
            for (point, method), own in zip(fitted, scores, strict=True):
                if "reason" not in point:
                    with _left_out_if_impossible(point):
                        batch = bench.outputs(key, method.probes()).batch(chunk)
                        own[key].append(score_batch(method, batch, bench.plan.sets[key].ids[chunk]))
    for (point, _), own in zip(fitted, scores, strict=True):
        if "reason" not in point:
            point["auroc"] = auroc(*(np.concatenate(own[key]) for key in keys))
    advance(len(fitted))


def _size(value: Any) -> int:
    if isinstance(value, Tensor):
        return value.nbytes
    if isinstance(value, Postprocessor):
        value = vars(value)
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    return sum(map(_size, items))

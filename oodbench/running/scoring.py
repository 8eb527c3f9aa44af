"""Fitting a postprocessor and scoring samples with it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray

from oodbench.contract.batch import Batch
from oodbench.contract.outputs import Outputs
from oodbench.contract.plugins import Postprocessor

if TYPE_CHECKING:
    from oodbench.running.bench import Bench

Values = NDArray[np.float64]


class BadScores(ValueError):
    pass


@dataclass(frozen=True)
class Scores:
    samples: Values
    instances: Values | None = None


def fit(bench: Bench, method: Postprocessor, seed: int) -> Postprocessor:
    """A fitted copy of `method`."""
    fitted, seed = method.fresh(), seed if method.random else 0
    reference = bench.reference(fitted.probes(), seed)
    torch.manual_seed(seed)
    fitted.fit(reference)
    return fitted


def score(method: Postprocessor, outputs: Outputs, ids: NDArray[Any]) -> Scores:
    samples, instances, done = [], [], 0
    for batch in outputs:
        names = ids[done : done + len(batch)]
        samples.append(score_batch(method, batch, names))
        if "instances" in batch and (inner := method.score_instances(batch)) is not None:
            instances.append(_checked(inner, names[batch.owners.cpu().numpy()]))
        done += len(names)
    return Scores(np.concatenate(samples), np.concatenate(instances) if instances else None)


def score_batch(method: Postprocessor, batch: Batch, ids: NDArray[Any]) -> Values:
    return _checked(method.score(batch), ids)


def _checked(scores: Any, ids: NDArray[Any]) -> Values:
    if scores is None:
        raise BadScores("score() returned nothing")
    values = torch.as_tensor(scores).detach().cpu().double().numpy().copy()
    if values.shape != ids.shape:
        raise BadScores(f"it must give one score per sample, but gave the shape {values.shape} for {len(ids)}")
    if not (finite := np.isfinite(values)).all():
        raise BadScores(f"the score of the sample '{ids[finite.argmin()]}' is {values[finite.argmin()]}")
    return values

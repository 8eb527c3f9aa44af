"""Scoring samples with a fitted postprocessor."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from oodbench.contract.outputs import Outputs
from oodbench.contract.plugins import Postprocessor
from oodbench.metrics import Scores


class BadScores(ValueError):
    pass


def score(method: Postprocessor, outputs: Outputs, ids: NDArray[Any]) -> tuple[Scores, Scores | None]:
    """Of the samples and, where the method gives them, of their instances."""
    samples, instances, done = [], [], 0
    for batch in outputs:
        names = ids[done : done + len(batch)]
        samples.append(checked(method.score(batch), names))
        if "instances" in batch and (inner := method.score_instances(batch)) is not None:
            instances.append(checked(inner, names[batch.owners.cpu().numpy()]))
        done += len(names)
    return np.concatenate(samples), np.concatenate(instances) if instances else None


def checked(scores: Any, ids: NDArray[Any]) -> Scores:
    if scores is None:
        raise BadScores("score() returned nothing")
    values = torch.as_tensor(scores).detach().cpu().double().numpy().copy()
    if values.shape != ids.shape:
        raise BadScores(f"it must give one score per sample, but gave the shape {values.shape} for {len(ids)}")
    if not (finite := np.isfinite(values)).all():
        raise BadScores(f"the score of the sample '{ids[finite.argmin()]}' is {values[finite.argmin()]}")
    return values


def predictions(outputs: Outputs) -> NDArray[np.int64]:
    """The head's column that each sample is put in."""
    if "predictions" not in outputs:
        outputs = outputs.derive(predictions=lambda batch: batch.logits.argmax(-1))
    return outputs.load("predictions").long().cpu().numpy()

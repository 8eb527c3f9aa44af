"""Closed forms in the feature, the logits and the head."""

from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor

from oodbench import Batch, Postprocessor, Reference, product

SHORTEST = 1e-12  # keeps the score finite for a feature that lies at the origin
TABLED_CLASSES = 4096  # with more, a table of every pair of classes takes too much memory
ROWS = 512


class GradNorm(Postprocessor):
    """The L1 norm of the head's gradient of the divergence from a uniform prediction: ‖h‖₁·Σ abs(C·p − 1)."""

    paper = "Huang et al. 2021"
    needs = ("features", "logits")

    def score(self, batch: Batch) -> Tensor:
        p = batch.logits.softmax(1, dtype=torch.float64)
        return batch.features.abs().sum(1) * (p.shape[1] * p - 1).abs().sum(1)


class FDBD(Postprocessor):
    """The summed distance to the decision boundaries of the predicted class, over the distance to the training mean."""

    paper = "Liu and Qin 2024"
    grid = {"origin": ["mean", "zero"]}
    needs = ("features", "head", "train")

    origin: Literal["mean", "zero"] = "mean"  # the paper's is the mean

    def fit(self, data: Reference) -> None:
        self.centre = data.mean().float() * (self.origin == "mean")
        weight = data.head.weight
        if len(weight) <= TABLED_CLASSES:
            self.inverse_gaps: Tensor | None = _inverse_gaps(weight, torch.arange(len(weight), device=weight.device))
        else:
            self.inverse_gaps, self.weight = None, weight

    def score(self, batch: Batch) -> Tensor:
        top, predicted = batch.logits.max(1)
        gaps = _inverse_gaps(self.weight, predicted) if self.inverse_gaps is None else self.inverse_gaps[predicted]
        boundaries = (top[:, None] - batch.logits).mul_(gaps).sum(1)
        return boundaries.double() / _distance(batch.features, self.centre)


class NCI(Postprocessor):
    """How well the centred feature lines up with the predicted class's weights, plus α times its L1 norm."""

    paper = "Liu and Qin 2023"
    grid = {"alpha": [0.0001, 0.001, 0.01, 0.1]}
    needs = ("features", "head", "train")

    alpha: Annotated[float, Field(ge=0)] = 0.0001

    def fit(self, data: Reference) -> None:
        self.centre = data.mean().float()
        self.centre_logits = data.head(data.mean()[None])[0]

    def score(self, batch: Batch) -> Tensor:
        # w·(h − μ) is the logit of h less the logit of μ.
        top, predicted = batch.logits.max(1)
        alignment = (top - self.centre_logits[predicted]) / _distance(batch.features, self.centre)
        return alignment + self.alpha * batch.features.abs().sum(1)


def _inverse_gaps(weight: Tensor, classes: Tensor) -> Tensor:
    """1 / ‖w − w′‖ from each of some classes to every class."""
    gaps, weight = weight.new_empty(len(classes), len(weight)), weight.double()
    lengths = weight.norm(dim=1).square()
    for rows, own in zip(gaps.split(ROWS), classes.split(ROWS), strict=True):
        squared = lengths + lengths[own, None] - 2 * product(weight[own], weight.T)
        # A class has no boundary with itself, or with another that has the same weights.
        rows.copy_(squared.rsqrt().where(squared > SHORTEST * lengths.max(), 0))
    return gaps


def _distance(features: Tensor, point: Tensor) -> Tensor:
    return (features - point).square_().sum(1).sqrt().clamp(min=SHORTEST)

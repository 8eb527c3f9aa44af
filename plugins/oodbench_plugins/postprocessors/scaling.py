"""Shaping by how much of a feature's sum its largest activations hold."""

from typing import Literal

import torch
from torch import Tensor

from oodbench import Batch, Reference
from oodbench_plugins.postprocessors.offset import logit_offset
from oodbench_plugins.postprocessors.percentiles import Percentile
from oodbench_plugins.postprocessors.shaping import Shaping


class SumShaping(Shaping):
    """The base of methods that sum a feature's activations, in which negative ones would cancel the others."""

    positive_only: bool | None = None  # whether negative activations count as 0 in the sums; by default they do

    def prepare(self, data: Reference) -> None:
        self.positive_only = self.positive_only is not False

    def summed(self, batch: Batch) -> Tensor:
        return batch.features.relu() if self.positive_only else batch.features


class ASH(SumShaping):
    """Energy after pruning all but the largest activations, which are levelled (b), kept (p) or scaled (s)."""

    paper = "Djurisic et al. 2023"
    grid = {"percentile": [65, 70, 75, 80, 85, 90, 95]}

    percentile: Percentile = 90
    variant: Literal["b", "p", "s"] = "b"

    def shape(self, batch: Batch) -> Batch:
        features = self.summed(batch)
        top, places = _above(features, self.percentile)
        kept = (features.sum(1, keepdim=True) / top.shape[1]).expand_as(top) if self.variant == "b" else top
        pruned = self.with_features(batch, torch.zeros_like(features).scatter_(1, places, kept))
        return self.amplified(pruned, gain(flatness(features, top))) if self.variant == "s" else pruned


class SCALE(SumShaping):
    """Energy after multiplying the feature by exp(r), r being its sum over the sum of its largest activations."""

    paper = "Xu et al. 2024"
    grid = {"percentile": [65, 70, 75, 80, 85, 90, 95]}

    percentile: Percentile = 85

    def shape(self, batch: Batch) -> Batch:
        features = self.summed(batch)
        top, _ = _above(features, self.percentile)
        return self.amplified(batch, gain(flatness(features, top)))


class LTS(Shaping):
    """Energy after multiplying the logits by r², with the r of `scale` taken on the positive activations."""

    paper = "Djurisic et al. 2024"

    percentile: Percentile = 95
    offset: float | None = None  # added to all logits

    def prepare(self, data: Reference) -> None:
        if self.offset is None and ("train" in data or "val" in data):
            self.offset = logit_offset(data, data.train if "train" in data else data.val)

    def shape(self, batch: Batch) -> Batch:
        positive = batch.features.relu()
        top, _ = _above(positive, self.percentile)
        return sharpened(batch, flatness(positive, top), self.offset or 0)


def flatness(features: Tensor, top: Tensor) -> Tensor:
    """r, which is 1 where the largest activations sum to zero."""
    total, of_top = features.sum(1).double(), top.sum(1).double()
    return (total / of_top).where(of_top != 0, 1)


def gain(r: Tensor) -> Tensor:
    """exp(r). Negative activations can make r as large as they like, so it stops short of overflow."""
    return r.clamp(max=200).exp()


def sharpened(batch: Batch, r: Tensor, offset: float) -> Batch:
    return batch.replace(logits=(batch.logits + offset) * r.square().to(batch.logits.dtype)[:, None])


def _above(features: Tensor, percentile: float) -> tuple[Tensor, Tensor]:
    """Each row's activations above its percentile, at least one, and their places."""
    width = features.shape[1]
    top, places = features.topk(max(1, width - round(width * percentile / 100)), sorted=False)
    return top, places

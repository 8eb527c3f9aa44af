"""AdaSCALE: `scale` and `lts` with a percentile of each sample's own."""

from collections.abc import Mapping, Sequence
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from oodbench import Batch, Network, Outputs, Probe, Reference, Skip, Split
from oodbench_plugins.postprocessors.offset import logit_offset
from oodbench_plugins.postprocessors.percentiles import Percentile
from oodbench_plugins.postprocessors.probing import gradient, largest, require
from oodbench_plugins.postprocessors.scaling import flatness, gain, sharpened
from oodbench_plugins.postprocessors.shaping import Shaping

Share = Annotated[float, Field(gt=0, le=1)]


class AdaScaleA(Shaping):
    """`scale` at a percentile that falls as the largest activations move more under a nudge of the input."""

    paper = "Regmi 2025"
    grid = {"low": [60, 65, 70, 75, 80, 85, 90, 95], "high": [65, 70, 75, 80, 85, 90, 95, 99]}
    needs = ("features", "head", "inputs")

    low: Percentile = 75
    high: Percentile = 85
    shift_weight: Annotated[float, Field(ge=0)] = 10
    shift_share: Share = 0.01  # of the activations, the largest, whose shift is summed
    level_share: Share = 0.05  # of the activations, the largest, whose nudged value is summed
    nudged_share: Share = 0.05  # of the input's elements
    samples: Annotated[int, Field(gt=0)] = 5000  # the most ID samples to fit on
    fit_on: Split = "val"

    def probes(self) -> Sequence[Probe]:
        return [Nudge(share=self.nudged_share)]

    def prepare(self, data: Reference) -> None:
        if self.low >= self.high:
            raise Skip(f"low = {self.low:g} is not below high = {self.high:g}")
        chosen = data.split(self.fit_on).sample(self.samples)
        self.usual = data.shared(_sorted_instability, chosen, *self._recipe())

    def shape(self, batch: Batch) -> Batch:
        return self.amplified(batch, gain(self.flatness(batch)))

    def flatness(self, batch: Batch) -> Tensor:
        instability = _instability(batch, *self._recipe())
        rank = torch.searchsorted(self.usual, instability, right=True).double() / len(self.usual)
        percentile = self.low + (1 - rank) * (self.high - self.low)
        positive, width = batch.features.relu(), batch.features.shape[1]
        counts = (width - (width * percentile / 100).round()).clamp(min=1)
        top = positive.topk(int(counts.max())).values
        return flatness(positive, top * (torch.arange(top.shape[1], device=top.device) < counts[:, None]))

    def _recipe(self) -> tuple[float, float, float]:
        return self.shift_weight, self.shift_share, self.level_share


class AdaScaleL(AdaScaleA):
    """`lts` at the percentile of `adascale-a`."""

    offset: float | None = None  # added to all logits

    def prepare(self, data: Reference) -> None:
        super().prepare(data)
        if self.offset is None:
            self.offset = logit_offset(data, data.split(self.fit_on))

    def shape(self, batch: Batch) -> Batch:
        return sharpened(batch, self.flatness(batch), self.offset or 0)


class Nudge(Probe):
    """The features after a step on the input elements that matter least to the largest logit."""

    share: float

    def outputs(self, network: Network) -> Sequence[str]:
        require(network, "features", "logits")
        return ["nudged_features"]

    def run(self, network: Network, batch: Batch) -> Mapping[str, Tensor]:
        inputs = network.inputs(batch)
        slope = gradient(lambda leaf: network(batch, inputs=leaf).logits.max(1).values, inputs)
        step = 0.5 * slope.sign() * largest(-slope.abs(), batch, self.share)
        return {"nudged_features": network.quick(batch, inputs=inputs + step).features}


def _instability(batch: Batch, shift_weight: float, shift_share: float, level_share: float) -> Tensor:
    """How far the largest activations moved, plus where they landed. It is larger for OOD samples."""
    features, nudged = batch.features, batch.nudged_features

    def at_largest(values: Tensor, share: float) -> Tensor:
        return values.gather(1, features.topk(max(1, int(share * features.shape[1]))).indices).sum(1)

    return shift_weight * at_largest((nudged - features).abs(), shift_share) + at_largest(nudged.relu(), level_share)


def _sorted_instability(outputs: Outputs, *recipe: float) -> Tensor:
    return torch.cat([_instability(batch, *recipe) for batch in outputs]).sort().values

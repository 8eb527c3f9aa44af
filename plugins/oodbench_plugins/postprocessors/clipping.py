"""Shaping that clips activations to the range seen on ID data."""

from oodbench import Batch, Reference, Skip, Split
from oodbench_plugins.postprocessors.percentiles import Percentile, activation_percentile
from oodbench_plugins.postprocessors.shaping import Shaping


class ReAct(Shaping):
    """Energy after clipping activations from above, at a percentile of all ID activations."""

    paper = "Sun et al. 2021"
    grid = {"percentile": [85, 90, 95, 99]}

    percentile: Percentile = 90
    fit_on: Split = "val"

    def prepare(self, data: Reference) -> None:
        self.ceiling = activation_percentile(data, data.split(self.fit_on), self.percentile)
        _refuse_constant(data, self.fit_on, self.ceiling)

    def shape(self, batch: Batch) -> Batch:
        return self.with_features(batch, batch.features.clamp(max=self.ceiling))


class VRA(Shaping):
    """Energy after clipping activations between two percentiles of all ID activations."""

    paper = "Xu et al. 2023"
    grid = {"high": [85, 90, 95, 99], "low": [1, 5, 10, 15]}

    high: Percentile = 90
    low: Percentile = 10
    fit_on: Split = "val"

    def prepare(self, data: Reference) -> None:
        if self.low >= self.high:
            raise Skip(f"low = {self.low:g} is not below high = {self.high:g}")
        self.floor, self.ceiling = (
            activation_percentile(data, data.split(self.fit_on), percentile) for percentile in (self.low, self.high)
        )
        _refuse_constant(data, self.fit_on, self.ceiling)

    def shape(self, batch: Batch) -> Batch:
        return self.with_features(batch, batch.features.clamp(self.floor, self.ceiling))


def _refuse_constant(data: Reference, split: Split, ceiling: float) -> None:
    if ceiling == 0 == activation_percentile(data, data.split(split), 0):
        raise Skip("needs a higher percentile: so many activations are 0 that clipping there leaves none")

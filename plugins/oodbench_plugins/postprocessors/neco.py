"""NECO, which rests on neural collapse: ID features lie close to a few axes."""

from collections.abc import Mapping, Sequence

from torch import Tensor
from torch.nn.functional import normalize

from oodbench import Batch, Postprocessor, Reference, Skip, product
from oodbench_plugins.postprocessors.offset import logit_offset
from oodbench_plugins.postprocessors.spectrum import Dimension, Named, principal_axes, subspace_size
from oodbench_plugins.postprocessors.whitening import NOISE


class NECO(Postprocessor):
    """The share of the standardised feature's length in the principal subspace, times the largest logit."""

    paper = "Ben Ammar et al. 2024"
    grid = {"dim": [10, 30, 100, 300, 1000], "times_logit": [True, False]}
    needs = ("features", "train")

    dim: Dimension | None = None  # by default 100
    times_logit: bool | None = None  # by default, if the model gives logits
    offset: float | None = None  # added to all logits

    def grid_for(self, data: Reference) -> Mapping[str, Sequence[int]]:
        """A subspace that takes in nearly all that the features span holds OOD features too."""
        span = min(data.shapes["features"][-1], len(data.train))
        dims = [dim for dim in self.grid["dim"] if dim <= 0.6 * span]
        if len(dims) < 3:
            dims = sorted({max(1, span // parts) for parts in (8, 4, 2)})
        return {**self.grid, "dim": dims}

    def fit(self, data: Reference) -> None:
        moments = data.moments()
        variance = moments.covariance.diagonal()
        spread = variance.where(variance > NOISE * variance.max(), 1).sqrt()
        correlation = Named(
            "axes of the correlation", lambda: principal_axes(moments.covariance / spread.outer(spread))
        )
        axes, rank = data.shared(correlation, data.train)
        self.mean, self.spread = moments.mean.float(), spread.float()
        self.dim = subspace_size(self.dim, 100, rank)
        self.axes = axes[:, : self.dim].float()
        self.with_logit = "logits" in data.train and self.times_logit is not False
        if self.times_logit and not self.with_logit:
            raise Skip("times_logit needs logits, which the model does not give")
        self.times_logit = self.with_logit
        if self.offset is None:
            self.offset = logit_offset(data, data.train) if self.with_logit else 0.0

    def score(self, batch: Batch) -> Tensor:
        direction = normalize((batch.features.float() - self.mean) / self.spread, dim=1)
        share: Tensor = product(direction, self.axes).norm(dim=1).double()
        return share * (batch.logits.amax(1) + (self.offset or 0)) if self.with_logit else share

"""NECO, which rests on neural collapse: ID features lie close to a few axes."""

from torch import Tensor
from torch.nn.functional import normalize

from oodbench import Batch, Postprocessor, Reference, Skip, product
from oodbench_plugins.postprocessors.spectrum import Dimension, Named, principal_axes, subspace_size
from oodbench_plugins.postprocessors.whitening import NOISE


class NECO(Postprocessor):
    """The share of the standardised feature's length in the principal subspace, times the largest logit."""

    paper = "Ben Ammar et al. 2024"
    grid = {"dim": [10, 30, 100, 300, 1000], "times_logit": [True, False]}
    needs = ("features", "train")

    dim: Dimension | None = None  # by default 100
    times_logit: bool | None = None  # by default, if the model gives logits

    def fit(self, data: Reference) -> None:
        moments = data.moments()
        variance = moments.covariance.diagonal()
        spread = variance.where(variance > NOISE * variance.max(), 1).sqrt()
        correlation = Named(
            "axes of the correlation", lambda: principal_axes(moments.covariance / spread.outer(spread))
        )
        axes, rank = data.shared(correlation, data.train)
        self.mean, self.spread = moments.mean.float(), spread.float()
        self.axes = axes[:, : subspace_size(self.dim, 100, rank)].float()
        self.with_logit = "logits" in data.train and self.times_logit is not False
        if self.times_logit and not self.with_logit:
            raise Skip("times_logit needs logits, which the model does not give")

    def score(self, batch: Batch) -> Tensor:
        direction = normalize((batch.features.float() - self.mean) / self.spread, dim=1)
        share: Tensor = product(direction, self.axes).norm(dim=1).double()
        return share * batch.logits.amax(1) if self.with_logit else share

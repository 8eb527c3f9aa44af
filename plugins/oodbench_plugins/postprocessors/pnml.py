"""The regret of the predictive normalised maximum likelihood learner."""

import torch
from torch import Tensor
from torch.linalg import vector_norm

from oodbench import Batch, Postprocessor, Reference, product
from oodbench_plugins.postprocessors.features import unit_features
from oodbench_plugins.postprocessors.whitening import Ridge, default_ridge, whitening, with_ridge


class PNML(Postprocessor):
    """Minus the regret: how far the head could be bent toward any label by adding the sample to its training set."""

    paper = "Bibas et al. 2021"
    needs = ("features", "head", "train")

    ridge: Ridge | None = None

    def fit(self, data: Reference) -> None:
        self.bias = data.head.bias
        moments = data.derive(features=unit_features).moments()
        scatter = moments.count * moments.about(0)
        variances = scatter.diagonal()
        if self.ridge is None:
            self.ridge = default_ridge(scatter, variances.max(), moments.count, per_direction=2)
        self.whiten = whitening(with_ridge(scatter, self.ridge * variances.mean()), variances.max()).float()

    def score(self, batch: Batch) -> Tensor:
        # Both maps are linear, so what they give for the unit feature follows from the feature itself.
        length = vector_norm(batch.features, dim=1, keepdim=True).clamp(min=1e-12)
        white = product(batch.features.float(), self.whiten)
        leverage = (vector_norm(white, dim=1, keepdim=True).double() / length).square()
        log_p = (batch.logits - self.bias).div_(length).add_(self.bias).log_softmax(1, dtype=torch.float64)
        # A term p / (p + (1 − p)·p^κ) is 1 / (1 + (1 − p)·p^(κ − 1)), where κ − 1 = −1 / (1 + leverage).
        odds: Tensor = (log_p / -(1 + leverage)).exp_().mul_(log_p.expm1_().neg_())
        return -odds.add_(1).reciprocal_().sum(1).log()

"""The regret of the predictive normalised maximum likelihood learner."""

import torch
from torch import Tensor
from torch.linalg import vector_norm

from oodbench import Batch, Postprocessor, Reference, product
from oodbench_plugins.postprocessors.features import unit_features
from oodbench_plugins.postprocessors.whitening import whitening


class PNML(Postprocessor):
    """Minus the regret: how far the head could be bent toward any label by adding the sample to its training set."""

    paper = "Bibas et al. 2021"
    needs = ("features", "head", "train")

    def fit(self, data: Reference) -> None:
        self.bias = data.head.bias
        moments = data.derive(features=unit_features).moments()
        scatter = moments.count * moments.about(0)
        self.whiten = whitening(scatter, scatter.diagonal().max()).float()

    def score(self, batch: Batch) -> Tensor:
        leverage = (
            vector_norm(product(unit_features(batch).float(), self.whiten), dim=1, keepdim=True).double().square()
        )
        # The head is linear, so the logits of the unit feature follow from those of the feature.
        length = vector_norm(batch.features, dim=1, keepdim=True).clamp(min=1e-12)
        log_p = ((batch.logits - self.bias) / length + self.bias).log_softmax(1, dtype=torch.float64)
        # p / (p + (1 − p)·p^κ), divided through by p, with 1 − κ = 1 / (1 + leverage).
        bent: Tensor = 1 / (1 - log_p.expm1() * (-log_p / (1 + leverage)).exp())
        return -bent.sum(1).log()

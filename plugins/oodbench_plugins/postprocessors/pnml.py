"""The regret of the predictive normalised maximum likelihood learner."""

import torch
from torch import Tensor

from oodbench import Batch, Postprocessor, Reference, product
from oodbench_plugins.postprocessors.features import unit_features
from oodbench_plugins.postprocessors.whitening import whitening


class PNML(Postprocessor):
    """Minus the regret: how far the head could be bent toward any label by adding the sample to its training set."""

    paper = "Bibas et al. 2021"
    needs = ("features", "head", "train")

    def fit(self, data: Reference) -> None:
        self.head = data.head
        moments = data.derive(features=unit_features).moments()
        scatter = moments.count * moments.about(0)
        self.whiten = whitening(scatter, scatter.diagonal().max()).float()

    def score(self, batch: Batch) -> Tensor:
        unit = unit_features(batch).float()
        leverage = product(unit, self.whiten).norm(dim=1, keepdim=True).double().square()
        log_p = self.head(unit).log_softmax(1, dtype=torch.float64)
        # p / (p + (1 − p)·p^κ), divided through by p, with 1 − κ = 1 / (1 + leverage).
        bent = 1 / (1 - log_p.expm1() * (-log_p / (1 + leverage)).exp())
        return -bent.sum(1).log()

"""The neural relation graph."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from oodbench import Batch, Postprocessor, Reference, product
from oodbench_plugins.postprocessors.features import unit_features

WEAKEST = 0.03


class Relation(Postprocessor):
    """The summed strength of the edges to training samples with a like feature and a like prediction."""

    paper = "Kim et al. 2023"
    grid = {"power": [1, 2, 4, 6, 8]}
    needs = ("features", "logits", "train")

    power: Annotated[float, Field(gt=0)] = 1

    def fit(self, data: Reference) -> None:
        self.bank = data.train

    def score(self, batch: Batch) -> Tensor:
        unit, p = unit_features(batch).float(), _probabilities(batch)
        total = unit.new_zeros(len(unit), dtype=torch.float64)
        for chunk in self.bank:
            edges = product(unit, unit_features(chunk).float().T).mul_(product(p, _probabilities(chunk).T))
            total += torch.threshold_(edges, WEAKEST, 0).pow_(self.power).sum(1)
        return total


def _probabilities(batch: Batch) -> Tensor:
    """Tiny ones count for nothing, and as denormal numbers they would slow a matrix product many times."""
    return torch.threshold_(batch.logits.softmax(1).float(), 1e-15, 0)

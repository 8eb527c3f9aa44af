"""The neural relation graph."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from oodbench import Batch, Postprocessor, Reference, product
from oodbench_plugins.postprocessors.features import unit_features
from oodbench_plugins.postprocessors.softmax import probabilities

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
        unit, p = unit_features(batch).float(), probabilities(batch.logits)
        total = unit.new_zeros(len(unit), dtype=torch.float64)
        for chunk in self.bank:
            edges = product(unit, unit_features(chunk).float().T).mul_(product(p, probabilities(chunk.logits).T))
            total += torch.threshold_(edges, WEAKEST, 0).pow_(self.power).sum(1)
        return total

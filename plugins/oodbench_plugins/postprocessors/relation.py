"""The neural relation graph."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from oodbench import Batch, Postprocessor, Reference, product
from oodbench_plugins.postprocessors.features import unit_features
from oodbench_plugins.postprocessors.softmax import probabilities

WEAKEST = 0.03
SAMPLES = 256


class Relation(Postprocessor):
    """The summed strength of the edges to training samples with a like feature and a like prediction."""

    paper = "Kim et al. 2023"
    grid = {"power": [1, 2, 4, 6, 8]}
    needs = ("features", "logits", "train")

    power: Annotated[float, Field(gt=0)] = 1
    weakest: Annotated[float, Field(ge=0)] | None = None  # weaker edges are dropped; by default 0.03 or less

    def fit(self, data: Reference) -> None:
        self.bank = data.train
        if self.weakest is None:
            # No edge of a model that spreads its probability, as over many classes, may reach the usual bound.
            with_itself = probabilities(self.bank.sample(SAMPLES).load("logits")).square().sum(1)
            self.weakest = min(WEAKEST, float(f"{with_itself.median() / 4:.2g}"))

    def score(self, batch: Batch) -> Tensor:
        unit, p = unit_features(batch).float(), probabilities(batch.logits)
        total = unit.new_zeros(len(unit), dtype=torch.float64)
        weakest = WEAKEST if self.weakest is None else self.weakest
        for chunk in self.bank:
            edges = product(unit, unit_features(chunk).float().T).mul_(product(p, probabilities(chunk.logits).T))
            total += torch.threshold_(edges, weakest, 0).pow_(self.power).sum(1)
        return total

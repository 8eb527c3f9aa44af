"""Nearest-neighbour guidance."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field
from torch import Tensor

from oodbench import Batch, Postprocessor, Reference
from oodbench_plugins.postprocessors.features import unit_features
from oodbench_plugins.postprocessors.offset import logit_offset
from oodbench_plugins.postprocessors.softmax import energy


class NNGuide(Postprocessor):
    """Energy times the mean of the k largest cosines with a training bank, each weighted by its own energy."""

    paper = "Park et al. 2023"
    needs = ("features", "logits", "train")
    random = True

    k: Annotated[int, Field(gt=0)] | None = None  # by default 100, or a fifth of the bank if that is less
    fraction: Annotated[float, Field(gt=0, le=1)] | None = None  # of the training set; by default 1%, and at least 5·k
    offset: float | None = None  # added to all logits

    def fit(self, data: Reference) -> None:
        count = len(data.train)
        if self.fraction is None:
            self.fraction = min(1.0, max(count // 100, 5 * (self.k or 100)) / count)
        bank = data.train.sample(max(1, round(count * self.fraction)), data.seed)
        self.k = self.k or max(1, min(100, len(bank) // 5))
        if self.offset is None:
            self.offset = logit_offset(data, bank)
        self.neighbours = data.neighbours(self.k, bank.derive(features=Guides(self.offset)))

    def score(self, batch: Batch) -> Tensor:
        return (energy(batch.logits) + (self.offset or 0)) * self.neighbours(unit_features(batch)).double().mean(1)


@dataclass(frozen=True)
class Guides:
    """Each unit feature times its energy. Equal ones let grid points share their search."""

    offset: float

    def __call__(self, batch: Batch) -> Tensor:
        return unit_features(batch) * (energy(batch.logits) + self.offset).float()[:, None]

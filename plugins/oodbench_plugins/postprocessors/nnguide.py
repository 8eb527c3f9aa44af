"""Nearest-neighbour guidance."""

from typing import Annotated

from pydantic import Field
from torch import Tensor

from oodbench import Batch, Postprocessor, Reference
from oodbench_plugins.postprocessors.features import unit_features
from oodbench_plugins.postprocessors.softmax import energy


class NNGuide(Postprocessor):
    """Energy times the mean of the k largest cosines with a training bank, each weighted by its own energy."""

    paper = "Park et al. 2023"
    needs = ("features", "logits", "train")
    random = True

    k: Annotated[int, Field(gt=0)] = 100
    fraction: Annotated[float, Field(gt=0, le=1)] | None = None  # of the training set; by default 1%, and at least 5·k

    def fit(self, data: Reference) -> None:
        count = len(data.train)
        size = max(count // 100, 5 * self.k) if self.fraction is None else round(count * self.fraction)
        self.neighbours = data.neighbours(self.k, data.train.sample(size, data.seed).derive(features=_guides))

    def score(self, batch: Batch) -> Tensor:
        return energy(batch.logits) * self.neighbours(unit_features(batch)).double().mean(1)


def _guides(batch: Batch) -> Tensor:
    return unit_features(batch) * energy(batch.logits).float()[:, None]

"""The distance to the k-th nearest training feature."""

from typing import Annotated

from pydantic import Field
from torch import Tensor

from oodbench import Batch, Postprocessor, Reference
from oodbench_plugins.postprocessors.features import unit_features


class KNN(Postprocessor):
    """Minus the squared distance to the k-th nearest training feature, all of length 1."""

    paper = "Sun et al. 2022"
    grid = {"k": [50, 100, 200, 500, 1000]}
    needs = ("features", "train")

    k: Annotated[int, Field(gt=0)] = 50

    def fit(self, data: Reference) -> None:
        self.neighbours = data.derive(features=unit_features).neighbours(self.k)

    def score(self, batch: Batch) -> Tensor:
        return 2 * self.neighbours(unit_features(batch))[:, -1].double() - 2

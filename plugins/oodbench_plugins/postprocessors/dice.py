"""Shaping that makes the head sparse."""

import numpy as np

from oodbench import Batch, Head, Reference
from oodbench_plugins.postprocessors.percentiles import Percentile
from oodbench_plugins.postprocessors.shaping import Shaping


class DICE(Shaping):
    """Energy under a head that keeps only the weights that contribute most on the mean training feature."""

    paper = "Sun and Li 2022"
    grid = {"percentile": [10, 30, 50, 70, 90]}
    needs = ("features", "head", "train")

    percentile: Percentile = 90

    def prepare(self, data: Reference) -> None:
        contributions = self.head.weight * data.mean()
        kept = contributions > float(np.percentile(contributions.cpu().numpy(), self.percentile))
        self.head = Head(self.head.weight * kept, self.head.bias)

    def shape(self, batch: Batch) -> Batch:
        return self.with_features(batch, batch.features)

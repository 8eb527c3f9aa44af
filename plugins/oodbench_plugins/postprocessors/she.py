"""Simplified Hopfield energy."""

from torch import Tensor

from oodbench import Batch, Postprocessor, Reference
from oodbench_plugins.postprocessors.classes import correct_means, likeliest


class SHE(Postprocessor):
    """The inner product with the predicted class's mean over correctly classified training features."""

    paper = "Zhang et al. 2023"
    needs = ("features", "logits", "train", "targets")

    def fit(self, data: Reference) -> None:
        patterns, self.seen = data.shared(correct_means, data.train, "features")
        self.patterns = patterns.float()

    def score(self, batch: Batch) -> Tensor:
        return (batch.features * self.patterns[likeliest(batch.logits, self.seen)]).sum(1)

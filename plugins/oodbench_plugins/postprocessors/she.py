"""Simplified Hopfield energy."""

from torch import Tensor

from oodbench import Batch, Outputs, Postprocessor, Reference
from oodbench_plugins.postprocessors.classes import class_count, class_means, correctly_classified, likeliest, rows_of


class SHE(Postprocessor):
    """The inner product with the predicted class's mean over correctly classified training features."""

    paper = "Zhang et al. 2023"
    needs = ("features", "logits", "train", "targets")

    def fit(self, data: Reference) -> None:
        correct = correctly_classified(data)
        self.seen = correct.load("targets").bincount(minlength=class_count(correct)) > 0
        self.patterns = data.shared(_patterns, correct)

    def score(self, batch: Batch) -> Tensor:
        rows = rows_of(likeliest(batch.logits, self.seen), self.seen, self.patterns)
        return (batch.features * self.patterns[rows]).sum(1)


def _patterns(outputs: Outputs) -> Tensor:
    return class_means(outputs, outputs.load("targets"), lambda batch: batch.features)

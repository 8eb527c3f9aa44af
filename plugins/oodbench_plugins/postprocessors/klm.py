"""KL matching."""

import torch
from torch import Tensor

from oodbench import Batch, Postprocessor, Reference, Split, product
from oodbench_plugins.postprocessors.classes import ROWS, class_means, predictions
from oodbench_plugins.postprocessors.needs import waive
from oodbench_plugins.postprocessors.softmax import argmax, entropy, probabilities


class KLM(Postprocessor):
    """Minus the smallest KL divergence from the mean softmax of a predicted class."""

    paper = "Hendrycks et al. 2022"
    needs = ("logits", "train")

    fit_on: Split = "train"

    def validate(self) -> None:
        if self.fit_on == "val":
            waive(self, "train")

    def fit(self, data: Reference) -> None:
        outputs = data.split(self.fit_on)
        # A row for each class that is ever predicted. It is not shared, which would take several copies of it.
        self.log_templates = class_means(outputs, data.shared(predictions, outputs), _softmax, then=_log)

    def score(self, batch: Batch) -> Tensor:
        return torch.cat([self._score(logits) for logits in batch.logits.split(ROWS)])

    def _score(self, logits: Tensor) -> Tensor:
        p = probabilities(logits)
        nearest = self.log_templates[argmax(product(p, self.log_templates.T))]
        # Σ p·log d, summed about the predicted class's term, which would otherwise swamp the rest.
        own = nearest.gather(1, argmax(p)[:, None])
        return entropy(logits) + own[:, 0] + nearest.sub_(own).mul_(p).sum(1)


def _softmax(batch: Batch) -> Tensor:
    return batch.logits.softmax(1, dtype=torch.float64)


def _log(means: Tensor) -> Tensor:
    return means.clamp_(min=torch.finfo(torch.float64).tiny).log_()

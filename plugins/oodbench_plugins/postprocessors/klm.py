"""KL matching."""

import torch
from torch import Tensor

from oodbench import Batch, Outputs, Postprocessor, Reference, Split, product
from oodbench_plugins.postprocessors.classes import class_count, class_means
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
        self.log_templates = data.shared(_log_templates, data.split(self.fit_on))

    def score(self, batch: Batch) -> Tensor:
        p = probabilities(batch.logits)
        nearest = self.log_templates[argmax(product(p, self.log_templates.T))]
        # Σ p·log d, summed about the predicted class's term, which would otherwise swamp the rest.
        own = nearest.gather(1, argmax(p)[:, None])
        return entropy(batch.logits) + own[:, 0] + nearest.sub_(own).mul_(p).sum(1)


def _log_templates(outputs: Outputs) -> Tensor:
    """A row for each class that is ever predicted."""
    chunks = ((argmax(batch.logits), batch.logits.softmax(1, dtype=torch.float64)) for batch in outputs.batches(512))
    templates, seen = class_means(chunks, class_count(outputs))
    return templates[seen].clamp(min=torch.finfo(torch.float64).tiny).log().float()

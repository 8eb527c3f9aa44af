"""KL matching."""

import torch
from torch import Tensor

from oodbench import Batch, Outputs, Postprocessor, Reference, Split, product
from oodbench_plugins.postprocessors.classes import class_count, class_means


class KLM(Postprocessor):
    """Minus the smallest KL divergence from the mean softmax of a predicted class."""

    paper = "Hendrycks et al. 2022"
    needs = ("logits", "train")

    fit_on: Split = "train"

    def fit(self, data: Reference) -> None:
        self.log_templates = data.shared(_log_templates, data.split(self.fit_on))

    def score(self, batch: Batch) -> Tensor:
        log_p = batch.logits.log_softmax(1, dtype=torch.float64)
        p = log_p.exp()
        return product(p, self.log_templates.T).amax(1) - log_p.mul_(p).sum(1)


def _log_templates(outputs: Outputs) -> Tensor:
    """A row for each class that is ever predicted."""
    chunks = ((batch.logits.argmax(1), batch.logits.softmax(1, dtype=torch.float64)) for batch in outputs.batches(512))
    templates, seen = class_means(chunks, class_count(outputs))
    return templates[seen].clamp(min=torch.finfo(torch.float64).tiny).log()

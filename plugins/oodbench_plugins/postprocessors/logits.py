"""Scores of the logits alone, with nothing to fit."""

from typing import Annotated

from pydantic import Field
from torch import Tensor

from oodbench import Batch, Postprocessor
from oodbench_plugins.postprocessors.softmax import energy, log_odds


class MSP(Postprocessor):
    """The largest softmax probability, as log-odds."""

    paper = "Hendrycks and Gimpel 2017"
    needs = ("logits",)

    def score(self, batch: Batch) -> Tensor:
        return log_odds(batch.logits)


class MLS(Postprocessor):
    """The largest logit."""

    paper = "Hendrycks et al. 2022"
    needs = ("logits",)

    def score(self, batch: Batch) -> Tensor:
        return batch.logits.amax(1)


class EBO(Postprocessor):
    """Negative free energy: T·log Σ exp(z/T)."""

    paper = "Liu et al. 2020"
    needs = ("logits",)

    temperature: Annotated[float, Field(gt=0)] = 1.0

    def score(self, batch: Batch) -> Tensor:
        if self.temperature == 1:
            return energy(batch.logits)
        return self.temperature * energy(batch.logits.double() / self.temperature)

"""Scores of the logits alone, with nothing to fit."""

from collections.abc import Mapping, Sequence
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import logsigmoid, softplus

from oodbench import Batch, Postprocessor, Reference
from oodbench_plugins.postprocessors.softmax import energy, entropy, log_odds, split_top

USUAL_TOP = 100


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


class JointEnergy(Postprocessor):
    """For multi-label classifiers, the sum of each label's own energy: Σ log(1 + exp z)."""

    paper = "Wang et al. 2021"
    needs = ("logits",)

    def score(self, batch: Batch) -> Tensor:
        return softplus(batch.logits.double()).sum(1)


class Entropy(Postprocessor):
    """Minus the entropy of the softmax."""

    needs = ("logits",)

    def score(self, batch: Batch) -> Tensor:
        return -entropy(batch.logits)


class GEN(Postprocessor):
    """Generalised entropy: −log Σ (p·(1 − p))^γ over the largest probabilities."""

    paper = "Liu et al. 2023"
    grid = {"gamma": [0.01, 0.1, 0.5, 1, 2, 5, 10], "top": [10, 50, 100, 200, 500, 1000]}
    needs = ("logits",)

    gamma: Annotated[float, Field(gt=0)] = 0.1
    top: Annotated[int, Field(gt=0)] | None = None  # by default 100, or all the classes if they are fewer

    def grid_for(self, data: Reference) -> Mapping[str, Sequence[float]]:
        classes = data.shapes["logits"][-1]
        return {**self.grid, "top": sorted({min(top, classes) for top in self.grid["top"]})}

    def fit(self, data: Reference) -> None:
        if self.top is None and "logits" in data.shapes:
            self.top = min(USUAL_TOP, data.shapes["logits"][-1])

    def score(self, batch: Batch) -> Tensor:
        lead, others = split_top(batch.logits)
        log_total = energy(others)
        odds = lead - log_total
        runners_up = others.topk(min(self.top or USUAL_TOP, others.shape[1]) - 1, sorted=False).values
        log_p = runners_up + (logsigmoid(-odds) - log_total)[:, None]
        of_top, of_others = logsigmoid(odds) + logsigmoid(-odds), log_p + log_p.exp().neg_().log1p_()
        return -energy(self.gamma * torch.cat([of_top[:, None], of_others], dim=1))


class MCM(Postprocessor):
    """The largest softmax probability over the cosines with the classes' text embeddings, as log-odds."""

    paper = "Ming et al. 2022"
    needs = ("cosines",)

    temperature: Annotated[float, Field(gt=0)] = 1.0

    def score(self, batch: Batch) -> Tensor:
        return log_odds(batch.cosines.double(), self.temperature)

"""Scores of the logits alone, with nothing to fit."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import logsigmoid

from oodbench import Batch, Postprocessor
from oodbench_plugins.postprocessors.softmax import energy, log_odds, split_top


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


class Entropy(Postprocessor):
    """Minus the entropy of the softmax."""

    needs = ("logits",)

    def score(self, batch: Batch) -> Tensor:
        # H = H(top or not) + P(not top)·H(the others): neither term is lost when the top probability rounds to 1.
        top, others = split_top(batch.logits)
        log_q = others.log_softmax(1)
        odds = top.double() - others.amax(1) + log_q.amax(1)
        among_others = log_q.exp().mul_(log_q).sum(1)
        return odds.sigmoid() * logsigmoid(odds) + (-odds).sigmoid() * (logsigmoid(-odds) + among_others)


class GEN(Postprocessor):
    """Generalised entropy: −log Σ (p·(1 − p))^γ over the largest probabilities."""

    paper = "Liu et al. 2023"
    grid = {"gamma": [0.01, 0.1, 0.5, 1, 2, 5, 10], "top": [10, 50, 100, 200, 500, 1000]}
    needs = ("logits",)

    gamma: Annotated[float, Field(gt=0)] = 0.1
    top: Annotated[int, Field(gt=0)] = 100  # or all the classes, if they are fewer

    def score(self, batch: Batch) -> Tensor:
        logits = batch.logits
        top, others = split_top(logits)
        odds = top - energy(others)
        log_total = top - logsigmoid(odds)
        log_p = others.topk(min(self.top, logits.shape[1]) - 1, sorted=False).values - log_total[:, None]
        of_top, of_others = logsigmoid(odds) + logsigmoid(-odds), log_p + log_p.exp().neg_().log1p_()
        return -energy(self.gamma * torch.cat([of_top[:, None], of_others], dim=1))


class MCM(Postprocessor):
    """The largest softmax probability over the cosines with the classes' text embeddings, as log-odds."""

    paper = "Ming et al. 2022"
    needs = ("cosines",)

    temperature: Annotated[float, Field(gt=0)] = 1.0

    def score(self, batch: Batch) -> Tensor:
        return log_odds(batch.cosines.double() / self.temperature)

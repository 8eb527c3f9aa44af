"""Functions of logits that keep their order where a softmax would round to 0 or 1."""

import torch
from torch import Tensor

from oodbench import Skip


def energy(logits: Tensor) -> Tensor:
    """log Σ exp z, in float64."""
    return logits.amax(1).double() - logits.log_softmax(1).amax(1)


def split_top(logits: Tensor) -> tuple[Tensor, Tensor]:
    """The largest logit, and the logits with that one out of the running."""
    if logits.shape[1] < 2:
        raise Skip("needs two or more classes")
    top, predicted = logits.max(1, keepdim=True)
    return top[:, 0], logits.scatter(1, predicted, torch.finfo(logits.dtype).min)


def log_odds(logits: Tensor) -> Tensor:
    """log(p / (1 − p)) of the largest probability p, which ranks samples as p does."""
    top, others = split_top(logits)
    return top - energy(others)

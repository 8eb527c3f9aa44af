"""Functions of logits that keep their order where a softmax would round to 0 or 1."""

import math

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from oodbench import Skip

LOG2_E = math.log2(math.e)  # on some CPUs, torch's exp2 is twice as quick as its exp


def argmax(values: Tensor) -> Tensor:
    """Of each row. On a CPU, NumPy's is several times quicker than torch's."""
    if values.is_cpu and values.dtype != torch.bfloat16:
        return torch.from_numpy(values.detach().numpy().argmax(1))
    return values.argmax(1)


def probabilities(logits: Tensor) -> Tensor:
    """The softmax, for a matrix product. Tiny entries become zero, since denormals would slow it many times."""
    return torch.threshold_(logits.softmax(1).float(), 1e-18, 0)


def energy(logits: Tensor) -> Tensor:
    """log Σ exp z, in float64."""
    return logits.amax(1).double() - logits.log_softmax(1).amax(1)


def split_top(logits: Tensor) -> tuple[Tensor, Tensor]:
    """The lead of the largest logit over the second, and the other logits less the second, in a tensor of their own."""
    if logits.shape[1] < 2:
        raise Skip("needs two or more classes")
    predicted = argmax(logits)[:, None]
    others = logits.scatter(1, predicted, -1e30)
    second = others.detach().amax(1, keepdim=True)
    return (logits.gather(1, predicted).double() - second)[:, 0], others.sub_(second)


def log_odds(logits: Tensor, temperature: float = 1) -> Tensor:
    """log(p / (1 − p)) of the largest probability p, which ranks samples as p does."""
    lead, others = split_top(logits)
    # The sum is at least 1, so the floor changes nothing. It keeps out denormals, which are ten times as slow.
    weights = others.mul_(LOG2_E / temperature).clamp_(min=-120).exp2_()
    return lead / temperature - weights.sum(1).double().log()


def entropy(logits: Tensor) -> Tensor:
    """As H(top or not) + P(not top)·H(the others), which loses neither term when the top probability rounds to 1."""
    lead, others = split_top(logits)
    weights = others.mul(LOG2_E).exp2_()
    total = weights.sum(1).double()
    odds, among_others = lead - total.log(), total.log() - weights.mul_(others).sum(1) / total
    return (-odds).sigmoid() * (among_others - logsigmoid(-odds)) - odds.sigmoid() * logsigmoid(odds)

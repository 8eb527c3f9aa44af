"""A constant added to all logits changes no prediction, but methods that multiply by logits need them positive."""

from oodbench import Outputs, Reference

SAMPLES = 256
RARELY = 0.01


def logit_offset(data: Reference, outputs: Outputs) -> float:
    """The least that makes the largest logit rarely negative. After training with a softmax loss it is 0."""
    return data.shared(_offset, outputs.sample(SAMPLES))


def _offset(outputs: Outputs) -> float:
    largest = outputs.load("logits").amax(1).double()
    return max(0.0, round(-float(largest.quantile(RARELY)), 3))

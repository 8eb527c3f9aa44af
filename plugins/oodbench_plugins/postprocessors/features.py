"""Features of length 1. Methods that derive with this one function share a bank and its statistics."""

from torch import Tensor
from torch.nn.functional import normalize

from oodbench import Batch


def unit_features(batch: Batch) -> Tensor:
    """A zero feature stays zero."""
    return normalize(batch.features, dim=1)

"""What several families compute from features."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn.functional import normalize

from oodbench import Batch


def unit_features(batch: Batch) -> Tensor:
    """Features of length 1. A zero feature stays zero."""
    return normalize(batch.features, dim=1)


def class_sums(chunks: Iterable[tuple[Tensor, Tensor]], classes: int) -> tuple[Tensor, Tensor]:
    """From chunks of (class of each row, rows), the float64 sum of each class's rows and their number."""
    sums = counts = None
    for labels, rows in chunks:
        if sums is None or counts is None:
            sums, counts = rows.new_zeros(classes, rows.shape[1], dtype=torch.float64), labels.new_zeros(classes)
        sums.index_add_(0, labels, rows.double())
        counts += labels.bincount(minlength=classes)
    assert sums is not None and counts is not None
    return sums, counts

"""Statistics for each column of the head, where many columns may have no sample."""

from collections.abc import Iterable

import torch
from torch import Tensor

from oodbench import Outputs, Skip
from oodbench_plugins.postprocessors.softmax import argmax


def class_count(outputs: Outputs) -> int:
    return outputs.batch([0]).logits.shape[1]


def with_targets(outputs: Outputs) -> Outputs:
    """The samples whose class has a column in the head."""
    known = outputs.load("targets") >= 0
    if not known.any():
        raise Skip("needs ID labels that match the head's classes")
    return outputs if known.all() else outputs.take(known.nonzero()[:, 0].cpu().numpy())


def class_means(chunks: Iterable[tuple[Tensor, Tensor]], classes: int) -> tuple[Tensor, Tensor]:
    """From chunks of (columns, rows): each column's mean row in float64, and whether it has any."""
    sums = counts = None
    for columns, rows in chunks:
        if sums is None or counts is None:
            sums, counts = rows.new_zeros(classes, rows.shape[1], dtype=torch.float64), columns.new_zeros(classes)
        sums.index_add_(0, columns, rows.double())
        counts += columns.bincount(minlength=classes)
    assert sums is not None and counts is not None
    return sums / counts.clamp(min=1)[:, None], counts > 0


def correct_rows(outputs: Outputs, name: str) -> Iterable[tuple[Tensor, Tensor]]:
    """Chunks of (columns, rows of one output) for the samples that the model classifies correctly."""
    for batch in outputs.batches(512):
        correct = argmax(batch.logits) == batch.targets
        yield batch.targets[correct], batch[name][correct]


def correct_means(outputs: Outputs, name: str) -> tuple[Tensor, Tensor]:
    means, seen = class_means(correct_rows(with_targets(outputs), name), class_count(outputs))
    if not seen.any():
        raise Skip("needs training samples that the model classifies correctly")
    return means, seen


def likeliest(logits: Tensor, seen: Tensor) -> Tensor:
    """The predicted column, among those that were seen."""
    return argmax(logits.masked_fill(~seen, -torch.inf))

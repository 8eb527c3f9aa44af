"""Statistics for each column of the head, where many columns may have no sample.

A table has a row for each column that was seen, since one of classes × classes can fill the memory.
"""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from oodbench import Batch, Outputs, Reference, Skip
from oodbench_plugins.postprocessors.softmax import argmax

ROWS = 512
SUMMED_AT_ONCE = 1 << 24  # entries of a table, in float64


def class_count(outputs: Outputs) -> int:
    return outputs.batch([0]).logits.shape[1]


def with_targets(outputs: Outputs) -> Outputs:
    """The samples whose class has a column in the head."""
    known = outputs.load("targets") >= 0
    if not known.any():
        raise Skip("needs ID labels that match the head's classes")
    return where(outputs, known)


def where(outputs: Outputs, chosen: Tensor) -> Outputs:
    return outputs if chosen.all() else outputs.take(chosen.nonzero()[:, 0].cpu().numpy())


def predictions(outputs: Outputs) -> Tensor:
    # Filled in place: thousands of small results, kept between large temporaries, would fragment the heap.
    columns = torch.empty(len(outputs), dtype=torch.int64, device=outputs.device)
    for part, batch in zip(columns.split(ROWS), outputs.batches(ROWS), strict=True):
        part.copy_(argmax(batch.logits))
    return columns


def correctly_classified(data: Reference) -> Outputs:
    """Of the training samples."""
    known = with_targets(data.train)
    correct = data.shared(predictions, known) == known.load("targets")
    if not correct.any():
        raise Skip("needs training samples that the model classifies correctly")
    return where(known, correct)


def class_means(
    outputs: Outputs, columns: Tensor, read: Callable[[Batch], Tensor], then: Callable[[Tensor], Tensor] = Tensor.float
) -> Tensor:
    """A float32 table of the mean of `read`, by the samples' `columns`. `then` is given the means in float64."""
    _, rows, counts = columns.unique(return_inverse=True, return_counts=True)
    table = torch.empty(len(counts), read(outputs.batch([0])).shape[1], device=outputs.device)
    for start, stop in _blocks(table):
        inside = (start <= rows) & (rows < stop)
        sums = torch.zeros_like(table[start:stop], dtype=torch.float64)
        for own, batch in zip(rows[inside].split(ROWS), where(outputs, inside).batches(ROWS), strict=True):
            sums.index_add_(0, own - start, read(batch).double())
        table[start:stop] = then(sums.div_(counts[start:stop, None]))
    return table


def rows_of(columns: Tensor, seen: Tensor, table: Tensor) -> Tensor:
    """Where some columns are in a table that has a row for each one that was seen, or for every one."""
    return columns if len(table) == len(seen) else (seen.cumsum(0) - 1)[columns]


def likeliest(logits: Tensor, seen: Tensor) -> Tensor:
    """The predicted column, among those that were seen."""
    return argmax(logits.masked_fill(~seen, -torch.inf))


def _blocks(table: Tensor) -> Iterator[tuple[int, int]]:
    size = max(1, SUMMED_AT_ONCE // table.shape[1])
    return ((start, start + size) for start in range(0, len(table), size))

"""Exact percentiles of all the activations of a split, which may be larger than memory.

A float32 has 32 bits. One pass counts the upper 16 of every activation and finds the bucket that holds a rank; a
second counts the lower 16 within that bucket. The first pass serves every percentile.
"""

import math
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from oodbench import Outputs, Reference

Percentile = Annotated[float, Field(ge=0, le=100)]
BUCKETS = 1 << 16
NEGATIVE = BUCKETS // 2  # the upper halves from here on have the sign bit set


def activation_percentile(data: Reference, outputs: Outputs, percentile: float) -> float:
    """The same value as `numpy.percentile` gives for all of `features`."""
    counts = data.shared(_count_bits, outputs, None).cpu()
    position = percentile / 100 * (int(counts.sum()) - 1)

    def at_rank(rank: int) -> float:
        # The bits of a negative number grow as it falls.
        ascending = torch.arange(BUCKETS)
        upper, rank = _find(counts, torch.cat([ascending[NEGATIVE:].flip(0), ascending[:NEGATIVE]]), rank)
        within = data.shared(_count_bits, outputs, upper).cpu()
        lower, _ = _find(within, ascending.flip(0) if upper >= NEGATIVE else ascending, rank)
        return torch.tensor(upper << 16 | lower, dtype=torch.uint32).view(torch.float32).item()

    below, above = at_rank(math.floor(position)), at_rank(math.ceil(position))
    return below + (above - below) * (position % 1)


def _find(counts: Tensor, order: Tensor, rank: int) -> tuple[int, int]:
    """With the buckets taken in `order`, the one that holds a rank, and the rank within it."""
    totals = counts[order].cumsum(0)
    place = int((totals <= rank).sum())
    return int(order[place]), rank - int(totals[place] - counts[order[place]])


def _count_bits(outputs: Outputs, upper: int | None) -> Tensor:
    """A histogram of the upper halves, or of the lower halves of the activations with a given upper half."""
    counts = torch.zeros(BUCKETS, dtype=torch.int64, device=outputs.device)
    for batch in outputs.batches(256):
        bits = batch.features.float().flatten().view(torch.int32)
        halves = (bits >> 16).bitwise_and_(BUCKETS - 1)
        if upper is not None:
            halves = bits[halves == upper] & (BUCKETS - 1)
        counts += halves.bincount(minlength=BUCKETS)
    return counts

"""OpenMax: an extra class that takes the logit mass of activations that are unusual for their class."""

from collections.abc import Sequence
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from oodbench import Batch, Outputs, Postprocessor, Reference, Skip
from oodbench_plugins.postprocessors.classes import ROWS, class_count, class_means, correctly_classified, rows_of
from oodbench_plugins.postprocessors.offset import logit_offset
from oodbench_plugins.postprocessors.sizes import class_size
from oodbench_plugins.postprocessors.softmax import energy

# The convention of libMR, the authors' library: a tail is moved to start here before a Weibull is fitted to it.
TAIL_START = 10_000.0
USUAL_TAIL, SAMPLES_PER_TAIL = 20, 20


class OpenMax(Postprocessor):
    """Log-odds against an unknown class, fed by the top logits as far as they lie from their class's mean logits."""

    paper = "Bendale and Boult 2016"
    needs = ("logits", "train", "targets")

    # How many of a class's largest distances are modelled. By default 20, or a twentieth of a class if that is less.
    tail: Annotated[int, Field(gt=1)] | None = None
    alpha: Annotated[int, Field(gt=0)] = 3  # how many of the largest logits are revised
    # A class with fewer correct samples takes the tail of all classes together. By default 40, or 0 if `tail` is given.
    pool_below: Annotated[int, Field(ge=0)] | None = None
    offset: float | None = None  # added to all logits

    def fit(self, data: Reference) -> None:
        if self.pool_below is None:
            self.pool_below = 0 if self.tail else 2 * SAMPLES_PER_TAIL
        self.tail = self.tail or _default_tail(class_size(data.train))
        if self.offset is None:
            self.offset = logit_offset(data, data.train)
        correct = correctly_classified(data)
        columns = correct.load("targets")
        counts = columns.bincount(minlength=class_count(correct))
        if counts.max() < 3:
            raise Skip("needs a class with three or more correctly classified training samples")
        self.means = class_means(correct, columns, lambda batch: batch.logits)
        distances = _distances(correct, self.means, counts > 0)
        tails = _tails(distances[columns.argsort()].split(counts.tolist()), self.tail)
        pooled = (counts > 0) & (counts < self.pool_below)
        tails[pooled] = _pooled_tail(distances, counts[columns], self.tail)
        self.start = tails.nan_to_num(torch.inf).amin(1)
        self.shape, self.log_scale = _fit_weibull(_log_moved(tails, self.start[:, None]))
        if self.shape.isnan().all():
            raise Skip("needs training samples whose distances to their class's mean logits vary")

    def score(self, batch: Batch) -> Tensor:
        return torch.cat([self._score(logits.double()) for logits in batch.logits.split(ROWS)])

    def _score(self, logits: Tensor) -> Tensor:
        top, classes = logits.topk(min(self.alpha, logits.shape[1]))
        rows = rows_of(classes, self.start.isfinite(), self.means)
        distances = torch.stack([(logits - self.means[row]).norm(dim=1) for row in rows.T], dim=1)
        exponent = self.shape[classes] * (_log_moved(distances, self.start[classes]) - self.log_scale[classes])
        # Without a tail to compare with, any distance is unusual.
        unusual = exponent.exp().neg().expm1().neg().nan_to_num(1)
        offset = self.offset or 0
        removed = (top + offset) * unusual * (1 - torch.arange(top.shape[1], device=top.device) / self.alpha)
        return energy(logits.scatter(1, classes, top - removed)) + offset - removed.sum(1)


def _default_tail(samples: int) -> int:
    """A tail that takes in most of a class makes its ordinary samples unusual."""
    return max(2, min(USUAL_TAIL, samples // SAMPLES_PER_TAIL))


def _distances(correct: Outputs, means: Tensor, seen: Tensor) -> Tensor:
    """From each sample's logits to its class's mean."""
    distances = means.new_empty(len(correct), dtype=torch.float64)
    for part, batch in zip(distances.split(ROWS), correct.batches(ROWS), strict=True):
        part.copy_((batch.logits.double() - means[rows_of(batch.targets, seen, means)]).norm(dim=1))
    return distances


def _tails(groups: Sequence[Tensor], tail: int) -> Tensor:
    """The largest distances of each group, padded with NaN."""
    tails = groups[0].new_full((len(groups), tail), torch.nan)
    for row, own in zip(tails, groups, strict=True):
        row[: len(own)] = own.topk(min(tail, len(own))).values
    return tails


def _pooled_tail(distances: Tensor, class_sizes: Tensor, tail: int) -> Tensor:
    """Evenly spaced among the largest twentieth of all distances, each taken to the mean of its class's others."""
    to_others = (distances * class_sizes / (class_sizes - 1))[class_sizes > 1]
    largest = to_others.topk(max(3, len(to_others) // SAMPLES_PER_TAIL)).values
    return largest[torch.linspace(0, len(largest) - 1, tail).round().long()]


def _log_moved(distances: Tensor, start: Tensor) -> Tensor:
    """The logarithm of the moved distances, in units of TAIL_START."""
    return ((distances - start) / TAIL_START).clamp(min=-1).log1p()


def _fit_weibull(logs: Tensor) -> tuple[Tensor, Tensor]:
    """The likeliest shape and log scale for each row of log values, or NaN for a row with no spread."""
    present = ~logs.isnan()
    values, count = logs.nan_to_num(0), present.sum(1)

    def powers(shape: Tensor) -> Tensor:
        return (shape[:, None] * values).masked_fill(~present, -torch.inf)

    # The likelihood equation rises with the shape, so bisection on its logarithm finds the one root.
    low, high = torch.full_like(values[:, 0], -10), torch.full_like(values[:, 0], 40)
    for _ in range(50):
        middle = (low + high) / 2
        shape = middle.exp()
        above = (powers(shape).softmax(1) * values).sum(1) - logs.nanmean(1) > 1 / shape
        low, high = low.where(above, middle), middle.where(above, high)
    shape = shape.where(values.amax(1) > 1e-12, torch.nan)
    return shape, (powers(shape).logsumexp(1) - count.double().log()) / shape

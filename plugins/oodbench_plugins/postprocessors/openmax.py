"""OpenMax: an extra class that takes the logit mass of activations that are unusual for their class."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from oodbench import Batch, Outputs, Postprocessor, Reference, Skip
from oodbench_plugins.postprocessors.classes import correct_means, correct_rows
from oodbench_plugins.postprocessors.softmax import energy

# The convention of libMR, the authors' library: a tail is moved to start here before a Weibull is fitted to it.
TAIL_START = 10_000.0


class OpenMax(Postprocessor):
    """Log-odds against an unknown class, fed by the top logits as far as they lie from their class's mean logits."""

    paper = "Bendale and Boult 2016"
    needs = ("logits", "train", "targets")

    tail: Annotated[int, Field(gt=1)] = 20  # how many of a class's largest distances are modelled
    alpha: Annotated[int, Field(gt=0)] = 3  # how many of the largest logits are revised

    def fit(self, data: Reference) -> None:
        self.means, tails = data.shared(_means_and_tails, data.train, self.tail)
        self.start = tails.nan_to_num(torch.inf).amin(1)
        self.shape, self.log_scale = _fit_weibull(_log_moved(tails, self.start[:, None]))
        if self.shape.isnan().all():
            raise Skip("needs a class with three or more correctly classified training samples")

    def score(self, batch: Batch) -> Tensor:
        logits = batch.logits.double()
        top, classes = logits.topk(min(self.alpha, logits.shape[1]))
        distances = torch.stack([(logits - self.means[column]).norm(dim=1) for column in classes.T], dim=1)
        exponent = self.shape[classes] * (_log_moved(distances, self.start[classes]) - self.log_scale[classes])
        # Without a tail to compare with, any distance is unusual.
        unusual = exponent.exp().neg().expm1().neg().nan_to_num(1)
        removed = top * unusual * (1 - torch.arange(top.shape[1], device=top.device) / self.alpha)
        return energy(logits.scatter(1, classes, top - removed)) - removed.sum(1)


def _means_and_tails(outputs: Outputs, tail: int) -> tuple[Tensor, Tensor]:
    """Each class's mean logits when it is rightly predicted, and its largest distances to them, padded with NaN."""
    means, _ = correct_means(outputs, "logits")
    # Filled in place: thousands of small results, kept between large temporaries, would fragment the heap.
    columns, distances, done = means.new_empty(len(outputs), dtype=torch.int64), means.new_empty(len(outputs)), 0
    for classes, logits in correct_rows(outputs, "logits"):
        place = slice(done, done := done + len(logits))
        columns[place], distances[place] = classes, (logits - means[classes]).norm(dim=1)
    columns = columns[:done]
    tails = means.new_full((len(means), tail), torch.nan)
    by_class = distances[columns.argsort()].split(columns.bincount(minlength=len(means)).tolist())
    for row, own in zip(tails, by_class, strict=True):
        row[: len(own)] = own.topk(min(tail, len(own))).values
    return means, tails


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

"""Deviations of the Gram matrices of inner maps from their range in training."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from oodbench import Batch, Outputs, Postprocessor, Probe, Reference, Skip
from oodbench_plugins.postprocessors.classes import class_count, likeliest, rows_of, with_targets
from oodbench_plugins.postprocessors.layers import LayerSummary

ROWS = 256  # a sample's row sums can number tens of thousands


class Gram(Postprocessor):
    """Minus how far the row sums of each block's Gram matrices leave their class's range, over the confidence."""

    paper = "Sastry and Oore 2020"
    needs = ("logits", "inputs", "train", "targets")

    powers: Annotated[int, Field(gt=0)] = 5  # maps are raised to each power from 1 to this
    samples: Annotated[int, Field(gt=1)] = 50_000  # the most training samples to fit on

    def probes(self) -> Sequence[Probe]:
        return [RowSums(powers=self.powers)]

    def fit(self, data: Reference) -> None:
        chosen = with_targets(data.train).sample(self.samples)
        if len(chosen) < 2:
            raise Skip("needs two or more training samples")
        # A tenth is held out, to learn how far each block deviates on ID data.
        shuffled = np.random.default_rng(0).permutation(len(chosen))
        held, kept = (chosen.take(np.sort(part)) for part in np.split(shuffled, [max(1, len(chosen) // 10)]))
        self.seen = kept.load("targets").bincount(minlength=class_count(kept)) > 0
        self.ranges = {name: _ranges(kept, name, self.seen) for name in RowSums.names(kept)}
        usual = torch.cat([self._deviations(batch) for batch in held.batches(ROWS)]).mean(0)
        self.usual = usual.where(usual > 0, 1)

    def score(self, batch: Batch) -> Tensor:
        return -(self._deviations(batch) / self.usual).sum(1) / batch.logits.softmax(1).amax(1)

    def _deviations(self, batch: Batch) -> Tensor:
        """A column for each block."""
        predicted = likeliest(batch.logits, self.seen)
        columns = []
        for name, (lows, highs) in self.ranges.items():
            rows = rows_of(predicted, self.seen, lows)
            sums, low, high = batch[name], lows[rows], highs[rows]
            outside = (low - sums).relu() / (low.abs() + 1e-6) + (sums - high).relu() / (high.abs() + 1e-6)
            columns.append(outside.sum(1, dtype=torch.float64))
        return torch.stack(columns, dim=1)


class RowSums(LayerSummary):
    """For each power p, the p-th root of the row sums of Fᵖ·Fᵖᵀ."""

    prefix = "gram."
    passed_on = ("logits",)

    powers: int

    def summarise(self, maps: Tensor) -> Tensor:
        # At unit scale the powers cannot overflow.
        scale = maps.abs().amax((1, 2), keepdim=True).clamp(min=1e-12)
        unit = maps / scale
        roots, raised = [], torch.ones_like(unit)
        for power in range(1, self.powers + 1):
            raised *= unit
            # F·Fᵀ·1 is F·(Fᵀ·1), so the matrix itself is never formed.
            sums = (raised.sum(1, keepdim=True) @ raised.mT)[:, 0]
            roots.append(sums.sign() * sums.abs() ** (1 / power))
        return torch.cat(roots, dim=1) * scale[:, 0].square()


def _ranges(outputs: Outputs, name: str, seen: Tensor) -> tuple[Tensor, Tensor]:
    """The least and greatest value of an output in each class that was seen."""
    example, classes = outputs.batch([0])[name], int(seen.sum())
    lows, highs = (example.new_full((classes, example.shape[1]), start) for start in (torch.inf, -torch.inf))
    for batch in outputs.batches(ROWS):
        rows = rows_of(batch.targets, seen, lows)[:, None].expand_as(batch[name])
        lows.scatter_reduce_(0, rows, batch[name], "amin")
        highs.scatter_reduce_(0, rows, batch[name], "amax")
    return lows, highs

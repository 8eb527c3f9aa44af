"""The double-or-nothing bootstrap: each replicate keeps a random half of the units and measures that half exactly.

The halves follow from the data's fingerprint through SHAKE-128, never from a library's random stream. So replicates
made on any machine, for any method, pair up.
"""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from oodbench.metrics import Scores, spare
from oodbench.results.intervals import student_factor

REPLICATES = 200
METRICS = ("auroc", "fpr95_in", "fpr95_out")
PACKED = r"^\d\.\d{3}e(-\d{2,3}|\+0[0-3]):[A-Za-z0-9+/]{267}=$"  # what `pack` makes of REPLICATES deviations
_BLOCK = 1 << 22  # samples × replicates held at once


@dataclass(frozen=True)
class Halves:
    """Which samples each replicate keeps."""

    bits: NDArray[np.uint8]  # a column per sample; each row holds eight replicates
    units: int  # how many things were drawn independently

    @classmethod
    def of_samples(cls, seed: str, count: int, replicates: int = REPLICATES) -> Halves:
        return cls(_coin_flips(seed, replicates * count).reshape(-1, count), count)

    @classmethod
    def of_units(cls, seed: str, units: NDArray[Any], replicates: int = REPLICATES) -> Halves:
        """Samples of one unit stay together, also across sets that are given the same seed."""
        names, members = np.unique(units, return_inverse=True)
        bits = np.stack([_coin_flips(f"{seed}/{name}", replicates) for name in names], axis=1)
        return cls(bits[:, members], len(names))

    def positions(self, order: NDArray[np.intp]) -> Iterator[NDArray[np.intp]]:
        """All samples in some order, and then those that each replicate keeps."""
        yield order
        for row in self.bits:
            ordered = row.take(order)
            for bit in range(8):
                kept = order.compress((ordered >> bit & 1).view(bool))
                yield kept if len(kept) else order


def _coin_flips(seed: str, count: int) -> NDArray[np.uint8]:
    return np.frombuffer(hashlib.shake_128(seed.encode(errors="replace")).digest(count // 8), np.uint8)


class Side:
    """The ID or the OOD scores of a comparison, in ascending order."""

    def __init__(self, scores: Scores, halves: Halves) -> None:
        order = np.argsort(scores)
        self.scores, self.units = scores[order], halves.units
        # A replicate that drew nothing, as happens in tiny sets, keeps everything.
        self._bits = halves.bits.take(order, axis=1) | ~np.bitwise_or.reduce(halves.bits, axis=1, keepdims=True)

    def draw(self, rows: slice) -> _Drawn:
        planes: Any = self._bits[rows, None] >> np.arange(8, dtype=np.uint8)[:, None] & 1
        kept = planes.reshape(-1, len(self.scores))
        before = np.zeros((len(kept), len(self.scores) + 1), np.int32)
        np.cumsum(kept, axis=1, dtype=np.int32, out=before[:, 1:])
        return _Drawn(self.scores, kept, before)

    @property
    def rows(self) -> int:
        return len(self._bits)


@dataclass
class _Drawn:
    """Some replicates of one side, a row each."""

    scores: Scores
    kept: NDArray[np.uint8]
    before: NDArray[np.int32]  # how many kept samples come before each position

    @property
    def count(self) -> NDArray[np.int64]:
        return self.before[:, -1].astype(np.int64)

    def score_at(self, ranks: NDArray[np.int64]) -> Scores:
        positions = [
            row.searchsorted(rank, "right") for row, rank in zip(self.before, ranks.astype(np.int32), strict=True)
        ]
        return np.asarray(self.scores[np.array(positions) - 1])

    def share_before(self, positions: NDArray[np.intp]) -> Scores:
        return np.asarray(self.before[np.arange(len(positions)), positions] / self.count)


def _measure(ids: _Drawn, oods: _Drawn, places: list[NDArray[np.intp]]) -> Scores:
    lost = [np.einsum("ij,ij->i", ids.before.take(place, axis=1), oods.kept, dtype=np.int64) for place in places]
    auroc = 1 - np.mean(lost, axis=0) / (ids.count * oods.count)
    keeping_id = ids.score_at(spare(ids.count))
    catching_ood = oods.score_at(oods.count - 1 - spare(oods.count))
    fpr95_in = 1 - oods.share_before(oods.scores.searchsorted(keeping_id, "left"))
    fpr95_out = ids.share_before(ids.scores.searchsorted(catching_ood, "right"))
    return 100 * np.stack([auroc, fpr95_in, fpr95_out])


def _places(ids: Side, oods: Side) -> list[NDArray[np.intp]]:
    """Where each OOD score falls among the ID scores: before its ties and, if there are any, after them."""
    first, last = ids.scores.searchsorted(oods.scores, "left"), ids.scores.searchsorted(oods.scores, "right")
    return [first] if np.array_equal(first, last) else [first, last]


def replicate(ids: Side, ood_sets: Sequence[Side]) -> Scores:
    """METRICS on every half, as sets × metrics × replicates. All sets meet the same halves of ID."""
    places = [_places(ids, oods) for oods in ood_sets]
    step = max(1, _BLOCK // (8 * max(len(side.scores) for side in (ids, *ood_sets))))
    blocks = []
    for start in range(0, ids.rows, step):
        rows = slice(start, start + step)
        drawn = ids.draw(rows)
        blocks.append([_measure(drawn, oods.draw(rows), place) for oods, place in zip(ood_sets, places, strict=True)])
    return np.concatenate(blocks, axis=2)


def deviations(ids: Side, ood_sets: Sequence[Side]) -> Scores:
    """The replicates about their mean, widened for small samples.

    The root mean square of any weighted sum of them is that sum's standard error, for use with normal quantiles.
    """
    values = replicate(ids, ood_sets)
    moved = values - values[..., :1]  # so that equal replicates give exactly zero
    widening = [_widening(ids.units, oods.units, own / 100) for oods, own in zip(ood_sets, values, strict=True)]
    return np.asarray((moved - moved.mean(axis=2, keepdims=True)) * np.array(widening)[..., None])


def few_units_factor(units: int, doubts: ArrayLike = 0) -> Scores:
    """A variance from few units is too low (Bessel's factor) and itself uncertain (Student's)."""
    freedom = max(units - 1, 1)
    return np.asarray(np.sqrt(1 + 1 / freedom) * student_factor(1 / np.maximum(1 / freedom, doubts)))


def _widening(id_units: int, ood_units: int, replicates: Scores) -> Scores:
    _, fpr95_in, fpr95_out = replicates
    doubts = [0, _threshold_doubt(fpr95_in, id_units, ood_units), _threshold_doubt(fpr95_out, ood_units, id_units)]
    return few_units_factor(min(id_units, ood_units), doubts)


def _threshold_doubt(rates: Scores, setting_units: int, counted_units: int) -> float:
    """One over the degrees of freedom of an FPR's variance, by Satterthwaite's rule.

    The part of it that comes from the threshold rests on the few scores next to the 5% quantile.
    """
    counting = rates.mean() * (1 - rates.mean()) / counted_units
    from_threshold = 1 - counting / rates.var() if rates.var() > counting else 0
    return float(from_threshold**2 / np.sqrt(np.pi * 0.05 * 0.95 * setting_units))


def pack(values: Scores) -> str:
    """Deviations as short text: a step, a colon, then each one as a signed byte of steps, in base 64."""
    step = float(f"{np.abs(values).max() / 126:.3e}")
    steps = np.rint(values / (step or 1)).astype(np.int8)
    return f"{step:.3e}:{base64.b64encode(steps.tobytes()).decode()}"


def unpack(text: str) -> Scores:
    step, _, steps = text.partition(":")
    return np.frombuffer(base64.b64decode(steps, validate=True), np.int8) * np.float64(step)

"""ROC curves and histograms, thinned to a few dozen whole numbers that stand in for per-sample scores."""

from collections.abc import Sequence

import numpy as np

from oodbench.metrics import Scores

# The shares of ID kept, in percent, at which a curve is stored: densest where thresholds are set.
KEPT = (*range(0, 80, 4), *range(80, 94, 2), *range(94, 101))
BINS = 30


def roc(id_scores: Scores, ood_scores: Scores) -> Scores:
    """The share of OOD accepted at each of KEPT, in thousandths. Tied scores make a straight line."""
    ids, oods = np.sort(-id_scores), np.sort(-ood_scores)
    wanted = np.array(KEPT) * len(ids) / 100
    thresholds = ids[np.maximum(np.ceil(wanted).astype(int) - 1, 0)]
    id_above, id_reaching = ids.searchsorted(thresholds, "left"), ids.searchsorted(thresholds, "right")
    ood_above, ood_reaching = oods.searchsorted(thresholds, "left"), oods.searchsorted(thresholds, "right")
    along = (wanted - id_above) / (id_reaching - id_above)
    return np.asarray(1000 * (ood_above + along * (ood_reaching - ood_above)) / len(oods))


def auroc_bounds(curve: Sequence[int]) -> tuple[float, float]:
    """The least and the most AUROC that a stored curve allows, with room for its rounding."""
    widths = np.diff(KEPT) / 1000
    return float(99.9 - widths @ curve[1:]), float(100.1 - widths @ curve[:-1])


def score_range(sets: Sequence[Scores]) -> tuple[float, float]:
    """A range that holds all but the outermost 1% of each set's scores, on either side."""
    finite = [kept for scores in sets if len(kept := scores[np.abs(scores) < 1e300])] or [np.zeros(1)]
    ends = np.array([np.quantile(scores, [0.01, 0.99], method="nearest") for scores in finite])
    low, high = float(ends.min()), float(ends.max())
    margin = 0 if low < high else max(abs(low), 1) / 2
    return low - margin, high + margin


def histogram(scores: Scores, low: float, high: float) -> list[int]:
    """The share of scores in each of BINS, in thousandths. The end bins take what lies beyond them."""
    counts, _ = np.histogram((np.clip(scores, low, high) - low) / (high - low), BINS, (0, 1))
    return [round(1000 * count / len(scores)) for count in counts.tolist()]

"""From bootstrap deviations to 95% intervals and tests. Everything is in percent and works on arrays."""

from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]


def critical_value(comparisons: int = 1) -> float:
    """How many standard errors make a difference real at 5%, two-sided, with Bonferroni's correction."""
    return NormalDist().inv_cdf(1 - 0.025 / max(comparisons, 1))


def student_factor(freedom: ArrayLike) -> Any:
    """How much wider a 95% interval is when its variance is estimated, with these degrees of freedom."""
    from scipy.special import stdtrit

    return stdtrit(freedom, 0.975) / critical_value()


def seed_error(runs: Floats) -> float:
    """The standard error of a mean over seeds, widened for how few they are. One run shows none."""
    return float(student_factor(len(runs) - 1) * runs.std(ddof=1) / np.sqrt(len(runs))) if len(runs) > 1 else 0.0


def standard_error(deviations: Floats) -> Any:
    return np.sqrt(np.mean(np.square(deviations), axis=-1))


def sample_size(id_units: int, ood_units: ArrayLike, weights: ArrayLike = 1.0) -> float:
    """The units behind a weighted mean over OOD sets: those of ID or of OOD, whichever side has fewer."""
    return float(min(id_units, 1 / np.sum(np.square(weights) / np.asarray(ood_units))))


def interval(value: ArrayLike, error: ArrayLike, size: float) -> tuple[Any, Any]:
    """Wilson's interval, for the number of trials at which a proportion would have this standard error.

    No bound is tighter than that of a perfect result on `size` units, where the bootstrap sees no error at all.
    """
    share, spread = np.clip(np.divide(value, 100), 0, 1), np.divide(error, 100)
    squared = critical_value() ** 2
    with np.errstate(invalid="ignore"):
        per_trial = np.where(spread > 0, spread**2 / np.maximum(share * (1 - share), spread), 1 / size)
    pull = squared * per_trial
    centre = (share + pull / 2) / (1 + pull)
    reach = np.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    unseen = squared / (size + squared)
    low, high = np.minimum(centre - reach, 1 - unseen), np.maximum(centre + reach, unseen)
    return 100 * np.clip(low, 0, share), 100 * np.clip(high, share, 1)


def paired_error(first: Floats, second: Floats, size: float) -> Any:
    """The standard error of a difference. If no replicate moves it, it is what one unit could change."""
    error = standard_error(first - second)
    return np.where(error > 0, error, 100 / size)

"""A threshold and p-values with a finite-sample guarantee, from scores that nothing was fitted on."""

import math
from fractions import Fraction

import numpy as np

from oodbench.errors import UserError
from oodbench.metrics import Scores


def rank(count: int, keep: float) -> int:
    """Which of `count` scores, from 1 for the lowest, a new ID sample reaches with a chance of `keep` percent or more.

    Among them it is equally likely to take any of `count + 1` places, and `rank` of those are below the threshold.
    """
    if not 1 <= keep < 100:
        raise UserError(f"The share to keep is a percentage from 1 to under 100, such as 95, but it is {keep:g}.")
    lost = 1 - Fraction(str(keep)) / 100  # exact, which 0.05 is not
    if lost * (count + 1) < 1:
        raise UserError(
            f"To keep {keep:g}% of ID data, id.calibration needs {math.ceil(1 / lost) - 1:,} samples or more, "
            f"and it has {count:,}. Enlarge it, or lower --keep."
        )
    return math.floor(lost * (count + 1))


def threshold(ascending: Scores, keep: float) -> float:
    """The lowest score to accept."""
    return float(ascending[rank(len(ascending), keep) - 1])


def p_values(ascending: Scores, scores: Scores) -> Scores:
    """For each score. An ID sample gets a value of p or less with a chance of at most p."""
    return np.asarray((1 + np.searchsorted(ascending, scores, side="right")) / (len(ascending) + 1))

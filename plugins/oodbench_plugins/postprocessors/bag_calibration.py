"""Scores on a common scale: standard normal on ID data, whatever the layer and however large the bag.

An instance's score becomes a normal score through its rank among held-out ID instances. Within an ID bag these are
taken to be normal with one correlation, which gives the mean and variance of each aggregate at each size.
"""

import math
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import special

Values = NDArray[np.float64]

TAIL = 25  # the held-out scores at each end that give the rate of an exponential tail
QUADRATURE = (np.arange(512) + 0.5) / 512


def normal_scores(scores: Values, held_out: Values) -> Values:
    """Normal quantiles of the ranks among `held_out`, which is sorted. They go on past its ends, and never tie."""
    count = len(held_out)
    tail = min(TAIL, count // 4)
    knots, first, repeats = np.unique(held_out[tail : count - tail], return_index=True, return_counts=True)
    shares = (tail + first + repeats / 2) / count
    normal = special.ndtri(np.interp(scores, knots, shares))
    for sign, edge, share, beyond in (
        (1, knots[0], shares[0], held_out[:tail]),
        (-1, knots[-1], 1 - shares[-1], held_out[count - tail :]),
    ):
        scale = np.abs(beyond - edge).mean() or held_out.std() or 1
        excess = sign * (edge - scores) / scale
        normal[excess > 0] = sign * special.ndtri_exp(math.log(share) - excess[excess > 0])
    return np.asarray(normal)


def correlation(scores: Values, groups: Iterable[NDArray[np.int64]]) -> float:
    """The mean product of two held-out normal scores of one bag. `groups` has the positions of each bag's."""
    bags = [scores[group] for group in groups if len(group) > 1]
    products = [(bag.sum() ** 2 - bag @ bag) / (len(bag) * (len(bag) - 1)) for bag in bags]
    # The error of the calibration itself is common to all instances, and so adds to their correlation.
    return min(1.0, max(0.0, float(np.mean(products or 0))) + 1 / len(scores))


def lowest(scores: Values, count: int, correlation: float) -> float:
    """The mean of a bag's `count` lowest normal scores, standardised."""
    mean, variance = _lowest_moments(count, len(scores))
    return _standardised(np.partition(scores, count - 1)[:count].mean(), mean, variance, correlation)


def weighted(scores: Values, weights: Values, correlation: float) -> float:
    """The mean of a bag's normal scores under weights that sum to 1, standardised."""
    return _standardised(float(weights @ scores), 0, float(weights @ weights), correlation)


def _standardised(value: float, mean: float, variance: float, correlation: float) -> float:
    """`mean` and `variance` are those that the value would have if the instances were independent."""
    own = 1 - correlation
    return (value - math.sqrt(own) * mean) / math.sqrt(correlation + own * variance)


@lru_cache(maxsize=4096)
def _lowest_moments(count: int, size: int) -> tuple[float, float]:
    """The mean and variance of the mean of the `count` lowest among `size` independent standard normals."""
    if count == size:
        return 0, 1 / size
    # Given the next lowest, whose quantile follows a beta law, they are independent normals cut off there.
    below = special.betaincinv(count + 1, size - count, QUADRATURE)
    cut = special.ndtri(below)
    means = -np.exp(-(cut**2) / 2) / (math.sqrt(2 * math.pi) * below)
    variances = 1 + cut * means - means**2
    return float(means.mean()), float(means.var() + variances.mean() / count)

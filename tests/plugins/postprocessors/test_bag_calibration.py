import numpy as np
import pytest

from oodbench_plugins.postprocessors.bag_calibration import correlation, lowest, normal_scores, weighted


def correlated(count, size, rho):
    rng = np.random.default_rng(0)
    return rho**0.5 * rng.normal(size=(count, 1)) + (1 - rho) ** 0.5 * rng.normal(size=(count, size))


def test_skewed_scores_become_standard_normal():
    held_out, fresh = -np.random.default_rng(0).lognormal(size=(2, 4000))
    normal = normal_scores(fresh, np.sort(held_out))
    assert (normal.mean(), normal.std()) == pytest.approx((0, 1), abs=0.06)


@pytest.mark.parametrize("held_out", [np.linspace(0, 1, 200), np.repeat([0.0, 1], 100), np.zeros(8)])
def test_normal_scores_keep_the_order_far_beyond_the_held_out_range(held_out):
    normal = normal_scores(np.array([-1e30, -1e6, -2, -1, 0, 0.5, 1, 2, 1e6]), held_out)
    assert np.isfinite(normal).all()
    assert (np.diff(normal) > 0).all()


@pytest.mark.parametrize("rho", [0, 0.3])
@pytest.mark.parametrize(("count", "size"), [(1, 1), (1, 10), (3, 10), (10, 10), (1, 1000), (100, 1000)])
def test_an_aggregate_is_standardised_at_every_size(count, size, rho):
    scores = np.array([lowest(bag, count, rho) for bag in correlated(3000, size, rho)])
    assert (scores.mean(), scores.std()) == pytest.approx((0, 1), abs=0.06)


def test_a_weighted_mean_is_standardised():
    weights = np.array([0.7, 0.2, 0.1])
    assert np.std([weighted(bag, weights, 0.3) for bag in correlated(3000, 3, 0.3)]) == pytest.approx(1, abs=0.05)


def test_the_correlation_within_bags_is_recovered():
    scores, positions = correlated(3000, 10, 0.3).ravel(), np.arange(30_000)
    assert correlation(scores, positions.reshape(-1, 10)) == pytest.approx(0.3, abs=0.03)
    assert correlation(scores, positions[:10, None]) == 1 / 30_000

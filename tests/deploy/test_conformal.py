import numpy as np
import pytest

from oodbench import UserError
from oodbench.deploy.conformal import p_values, rank, threshold


def test_of_the_scores_1_to_100_five_is_the_lowest_accepted():
    scores = np.arange(1.0, 101)
    assert threshold(scores, 95) == 5
    assert p_values(scores, np.array([0, 4.9, 5, 1000])).tolist() == [1 / 101, 5 / 101, 6 / 101, 1]


@pytest.mark.parametrize("keep, fewest", [(95, 19), (90, 9), (99, 99), (99.9, 999), (97, 33)])
def test_too_few_samples_are_refused_with_the_number_needed(keep, fewest):
    assert rank(fewest, keep) == 1
    with pytest.raises(UserError, match=f"needs {fewest} samples"):
        rank(fewest - 1, keep)


@pytest.mark.parametrize("count", [20, 39, 40, 101])
def test_the_guarantee_holds_and_no_higher_threshold_would_give_it(count):
    scores = np.arange(count)
    kept = [scores[new] >= threshold(np.delete(scores, new), 95) for new in range(count)]
    assert 0.95 <= np.mean(kept) < 0.95 + 1 / count


def test_ties_only_keep_more():
    assert threshold(np.ones(50), 95) == 1
    assert p_values(np.ones(50), np.ones(1)) == 1

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from oodbench.metrics import auroc
from oodbench.site.curves import KEPT, auroc_bounds, histogram, roc, score_range

scores = st.lists(st.integers(0, 3) | st.floats(allow_nan=False), min_size=1).map(lambda some: np.array(some, float))


def test_a_constant_score_gives_the_diagonal():
    assert roc(np.ones(7), np.ones(3)) == pytest.approx(10 * np.array(KEPT))


def test_the_curve_passes_through_fpr95():
    assert roc(np.arange(1.0, 21), np.array([0, 0, 0, 10.5]))[KEPT.index(95)] == 250


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(scores, scores)
def test_any_scores_give_a_curve_that_agrees_with_their_auroc_and_a_whole_histogram(ids, oods):
    least, most = auroc_bounds(np.rint(roc(ids, oods)))
    assert least <= auroc(ids, oods) <= most < least + 4.3
    assert sum(histogram(ids, *score_range([ids, oods]))) == pytest.approx(1000, abs=15)

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score, roc_curve

from oodbench import metrics

quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)
tied = st.lists(st.integers(-4, 4), min_size=1, max_size=60)
scores = tied | st.lists(st.floats(-1e30, 1e30), min_size=1, max_size=60)


def test_the_two_fpr95_differ_by_their_positive_class():
    ids, oods = range(1, 21), [0, 0, 0, 10.5]
    assert metrics.auroc(ids, oods) == 87.5
    assert metrics.fpr95_in(ids, oods) == 25
    assert metrics.fpr95_out(ids, oods) == 50


def test_aupr_is_average_precision_and_its_suffix_names_the_positive_class():
    assert metrics.aupr_in([2, 4, 5], [1, 3]) == pytest.approx(91.67, abs=0.005)
    assert metrics.aupr_out([2, 4, 5], [1, 3]) == pytest.approx(83.33, abs=0.005)


def test_a_constant_score_detects_nothing():
    expected = {"auroc": 50, "aupr_in": 90, "aupr_out": 10, "fpr95_in": 100, "fpr95_out": 100}
    assert metrics.evaluate([1] * 9, [1]) == pytest.approx(expected)


def test_no_point_of_the_roc_curve_is_dropped():
    assert metrics.fpr95_in(range(1, 21), range(1, 21)) == metrics.fpr95_out(range(1, 21), range(1, 21)) == 95


@pytest.mark.parametrize(
    ("ids", "oods"),
    [([4, 5, 6], [1, 2, 3]), ([1 - 1e-13, 1 - 1e-11], [1 - 1e-9, 1 - 1e-8]), ([np.inf, 1], [0, -np.inf])],
)
def test_separated_scores_are_perfect_however_few_close_or_large(ids, oods):
    assert metrics.evaluate(ids, oods) == {"auroc": 100, "aupr_in": 100, "aupr_out": 100, "fpr95_in": 0, "fpr95_out": 0}


@pytest.mark.parametrize(
    ("ids", "oods", "message"),
    [([1, np.nan], [0], "ID score 1 is NaN"), ([1], [], "no OOD scores"), ([[1, 2]], [0], r"shape is \(1, 2\)")],
)
def test_unusable_scores_are_named(ids, oods, message):
    with pytest.raises(ValueError, match=message):
        metrics.evaluate(ids, oods)


def test_the_scores_are_left_in_their_order():
    ids = np.array([3.0, 1, 2])
    metrics.evaluate(ids, ids)
    assert ids.tolist() == [3, 1, 2]


@quick
@given(scores, scores)
def test_metrics_equal_scikit_learns(ids, oods):
    is_id, both = np.arange(len(ids) + len(oods)) < len(ids), np.array([*ids, *oods], float)

    def fpr95(positive, values):
        fpr, tpr, _ = roc_curve(positive, values, drop_intermediate=False)
        return fpr[np.argmax(tpr >= 0.95)]

    expected = {
        "auroc": roc_auc_score(is_id, both),
        "aupr_in": average_precision_score(is_id, both),
        "aupr_out": average_precision_score(~is_id, -both),
        "fpr95_in": fpr95(is_id, both),
        "fpr95_out": fpr95(~is_id, -both),
    }
    found = metrics.evaluate(ids, oods)
    assert found == pytest.approx({name: 100 * value for name, value in expected.items()})
    assert found == {name: getattr(metrics, name)(ids, oods) for name in expected}


@quick
@given(tied, tied, st.sampled_from([np.exp, np.arctan, lambda x: np.power(x, 3) - 7]))
def test_an_increasing_map_changes_nothing(ids, oods, increasing):
    assert metrics.evaluate(increasing(ids), increasing(oods)) == metrics.evaluate(ids, oods)

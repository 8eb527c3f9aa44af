import numpy as np
import pytest
from scipy import stats

from oodbench.results.intervals import interval, seed_error
from tests.made_up import entry_of, results_of
from tests.results.simulation import simulate


def test_a_plain_proportion_gets_wilsons_interval():
    wilson = stats.binomtest(30, 100).proportion_ci(method="wilson")
    assert interval(30, np.sqrt(30 * 70 / 100), 100) == pytest.approx((100 * wilson.low, 100 * wilson.high))


def test_perfect_separation_has_an_interval_that_no_worse_result_beats():
    perfect, nearly = results_of(
        entry_of({"id.test": np.arange(400) + 400, "ood.far.a": np.arange(400)}, "perfect"),
        entry_of({"id.test": np.arange(400) + 398.5, "ood.far.a": np.arange(400)}, "nearly"),
    ).rows
    assert perfect["auroc_interval"] == pytest.approx([99.05, 100], abs=0.005)
    assert perfect["fpr95_in_interval"] == pytest.approx([0, 0.95], abs=0.005)
    assert nearly["auroc_interval"][0] == pytest.approx(perfect["auroc_interval"][0])


def test_seed_error_gives_students_interval():
    runs = np.array([80.0, 82, 85])
    assert runs.mean() + 1.959964 * seed_error(runs) == pytest.approx(
        stats.ttest_1samp(runs, 0).confidence_interval()[1]
    )


@pytest.mark.parametrize(
    ("auroc", "sizes", "patients"),
    [(70, (400, 400), None), (90, (400, 800), None), (99, (800, 400), None), (90, (400, 400), 40)],
)
def test_intervals_cover_the_truth_and_the_test_keeps_its_level(auroc, sizes, patients):
    # With 200 repeats a rate of 95% has a standard error of 1.5.
    rates = simulate(auroc, sizes, 200, patients)
    covered = [rate for name, rate in rates.items() if "rejected" not in name]
    assert min(covered) >= 90
    assert 92 <= np.mean(covered) <= 98.5
    assert 1 <= np.mean([rates["set rejected"], rates["group rejected"]]) <= 9

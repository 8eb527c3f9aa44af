import numpy as np
import pytest

from oodbench.errors import UserError
from oodbench.results.comparison import compare
from oodbench.results.results import Entry
from tests.made_up import entry_of, pets, results_of, scores_of


def test_the_error_of_a_difference_is_delongs():
    sides = [scores_of(skill, sets={"ood.far.a": 1}) for skill in (1, 1.1)]
    wins = [np.greater.outer(side["id.test"], side["ood.far.a"]).astype(float) for side in sides]
    gaps = wins[0] - wins[1]
    delong = np.sqrt(sum(gaps.mean(axis).var(ddof=1) / 300 for axis in (0, 1)))
    found = compare(results_of(entry_of(sides[0], "a"), entry_of(sides[1], "b")), "a", "b").overall
    assert found.difference == pytest.approx(100 * gaps.mean())
    assert found.sampling_error == pytest.approx(100 * delong, rel=0.06)


@pytest.mark.parametrize("metric", ["auroc", "fpr95_in"])
def test_the_verdict_knows_which_way_is_better(metric):
    found = compare(pets(), "weak", "strong", metric)
    assert found.verdict.startswith("strong is better than weak")
    assert [gap.scope for gap in found.parts] == ["near/cats", "near/dogs", "near (mean)", "far/noise"]


def test_an_entry_cannot_be_told_from_itself_in_another_run():
    results = pets()
    rows = results.rows
    found = compare(results, "weak", "weak", other=pets())
    assert (found.overall.difference, found.overall.p) == (0, 1)
    assert "cannot be told apart" in found.verdict
    assert results.rows == rows


def test_runs_on_different_data_are_refused():
    other = pets()
    other.sets["ood.far.noise"].fingerprint = "changed"
    with pytest.raises(UserError, match="different data"):
        compare(pets(), "weak", "weak", other=other)


@pytest.mark.parametrize(
    ("second", "metric", "message"),
    [
        ("absent", "auroc", "skipped: no head"),
        ("weak", "aupr_in", "no test for"),
        ("weak", "instance_auroc", "both have"),
    ],
)
def test_what_cannot_be_compared_is_explained(second, metric, message):
    results = pets()
    results.entries.append(Entry("net", "absent", 0, False, status="skipped", reason="no head"))
    with pytest.raises(UserError, match=message):
        compare(results, "strong", second, metric)

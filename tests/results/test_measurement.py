import numpy as np
import pytest

from oodbench.metrics import evaluate
from oodbench.results.measurement import measure
from oodbench.results.results import Entry
from tests.made_up import contaminated_bags, entry_of, pets, results_of, scores_of


def test_inverted_scores_are_reported_and_never_flipped():
    results = results_of(entry_of({"id.test": [1, 2], "ood.far.a": [3, 4]}))
    measure(results)
    assert results.rows[0]["auroc"] == 0
    assert len(results.warnings) == 1
    assert "net/method: scores look inverted" in results.warnings[0]


def test_only_scores_clearly_under_chance_are_called_inverted():
    results = pets(skills={"chance": 0, "backwards": -0.3, "good": 1})
    assert [warning.split(":")[0] for warning in results.warnings] == ["net/backwards"]


def test_constant_scores_are_reported():
    assert "constant" in results_of(entry_of({"id.test": [1, 1], "ood.far.a": [1, 1]})).warnings[0]


def test_the_full_spectrum_counts_shifted_sets_as_id():
    scores = scores_of(1, sets={"id.shifted.blur": 0.7, "ood.far.a": 2})
    (row,) = results_of(entry_of(scores)).rows
    pooled = np.concatenate([scores["id.test"], scores["id.shifted.blur"]])
    assert row["auroc"] == evaluate(scores["id.test"], scores["ood.far.a"])["auroc"]
    for name, value in evaluate(pooled, scores["ood.far.a"]).items():
        assert row[f"full_spectrum_{name}"] == value
    assert row["full_spectrum_auroc_interval"][0] < row["full_spectrum_auroc"] < row["auroc"]


def test_instance_auroc_sets_foreign_instances_against_all_the_others():
    # Of the 23 native instances, all outscore the foreign 0, and 12 outscore the foreign 10.5.
    assert contaminated_bags().rows[0]["instance_auroc"] == pytest.approx(100 * 35 / 46)


def test_a_failure_on_one_set_spoils_only_its_row():
    broken = entry_of(scores_of(1), status="failed", failures={"ood.near.dogs": "NaN for dogs/3"})
    cats, dogs, noise = results_of(broken).rows
    assert (cats["status"], dogs["status"], noise["status"]) == ("ok", "failed", "ok")
    assert dogs["reason"] == "NaN for dogs/3"
    assert not {"auroc", "id_accuracy"} & set(dogs)


@pytest.mark.parametrize(
    ("status", "more"),
    [("skipped", {"reason": "why"}), ("failed", {"reason": "why"}), ("failed", {"failures": {"id.test": "why"}})],
)
def test_an_entry_without_id_scores_has_its_status_on_every_row(status, more):
    rows = results_of(entry_of(scores_of(1)), Entry("net", "other", 0, False, status=status, **more)).rows
    assert [(row["status"], row["reason"]) for row in rows[3:]] == [(status, "why")] * 3


def test_repeating_a_patients_slides_does_not_narrow_the_interval():
    scores = scores_of(1, sets={"ood.far.a": 1}, count=50)
    repeated = {key: values.repeat(16) for key, values in scores.items()}
    patients = {key: {"units": np.char.add(key, np.arange(50).repeat(16).astype(str))} for key in scores}

    def width(scores, arrays=None):
        return np.ptp(results_of(entry_of(scores), arrays=arrays).rows[0]["auroc_interval"])

    assert width(repeated, patients) == pytest.approx(width(scores), rel=0.25)
    assert width(repeated) < width(scores) / 3

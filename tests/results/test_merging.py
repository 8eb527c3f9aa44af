import copy

import numpy as np
import pytest

from oodbench.errors import UserError
from oodbench.results.merging import merge
from oodbench.results.ranking import Ranking
from oodbench.results.results import Entry, Results
from tests.made_up import SETS, pets, set_info


def run(day, skills, weights="aaaa", params=None, spec=None, precision="fp32", **more):
    """Each seed has weights of its own."""
    results = pets(skills=skills, count=40, **more)
    results.provenance |= {"created": f"2026-01-{day:02}", "precision": precision}
    for entry in results.entries:
        entry.params = dict(params or {})
        entry.provenance = {"weights": weights + str(entry.seed) * entry.seeded, "model": {"spec": spec or {}}}
    return results


def names(results):
    return [entry.name for entry in results.entries]


def test_last_weeks_run_gains_a_method(tmp_path):
    old, new = run(1, {"msp": 1, "knn": 1.5}), run(8, {"mine": 2})
    merged = merge([Results.load(each.save(tmp_path / str(place))) for place, each in enumerate([new, old])])
    together = run(8, {"msp": 1, "knn": 1.5, "mine": 2})
    assert merged.rows == together.rows
    assert (merged.warnings, merged.fingerprint) == ([], together.fingerprint)
    assert np.array_equal(Results.load(merged.save(tmp_path / "merged")).scores("knn"), old.scores("knn"))


def test_the_runs_are_left_alone():
    runs = [run(1, {"knn": 1}), run(2, {"knn": 1}, weights="bbbb")]
    before = copy.deepcopy([(each.rows, each.warnings, each.entries[0].provenance) for each in runs])
    merge(runs)
    assert [(each.rows, each.warnings, each.entries[0].provenance) for each in runs] == before


def test_other_data_is_refused_with_the_set():
    other = run(2, {"b": 1})
    other.sets["ood.near.dogs"].fingerprint = "other"
    with pytest.raises(UserError, match=r"ood\.near\.dogs holds other samples"):
        merge([run(1, {"a": 1}), other])
    with pytest.raises(UserError, match=r"ood\.far\.more is in pets of 2026-01-02 but not in pets of 2026-01-01"):
        merge([run(1, {"a": 1}), run(2, {"b": 1}, sets=SETS | {"ood.far.more": 1})])


def test_a_training_set_may_be_absent_but_not_different():
    runs = [run(day, {str(day): 1}) for day in (1, 2, 3)]
    runs[0].sets["id.train"] = set_info("id.train", 100)
    assert "id.train" in merge(runs).sets
    runs[2].sets["id.train"] = set_info("id.train", 50)
    with pytest.raises(UserError, match=r"id\.train has 100 samples in .* and 50 in"):
        merge(runs)


def test_a_repeated_entry_appears_once():
    merged = merge([run(1, {"knn": 1}), run(2, {"knn": 1})])
    assert (names(merged), merged.warnings) == (["net/knn"], [])


def test_the_newest_wins_and_says_so_if_the_figures_moved():
    new = run(2, {"knn": 2})
    merged = merge([new, run(1, {"knn": 1})])
    assert merged.rows == new.rows
    assert "other figures" in merged.warnings[0]


def test_other_settings_are_kept_apart():
    merged = merge([run(1, {"knn": 1}, params={"k": 5, "p": 2}), run(2, {"knn": 2}, params={"k": 50, "p": 2})])
    assert names(merged) == ["net/knn (k=5)", "net/knn (k=50)"]
    assert "net/knn differs between the runs in k" in merged.warnings[0]


@pytest.mark.parametrize(
    ("change", "model"),
    [
        ({"weights": "bbbb"}, "net (pets of 2026-01-02)"),
        ({"spec": {"size": 64}}, "net (size=64)"),
        ({"precision": "bf16"}, "net (precision=bf16)"),
    ],
)
def test_another_network_by_the_same_name_is_kept_apart_even_with_other_methods(change, model):
    merged = merge([run(1, {"msp": 1}), run(2, {"mine": 2}, **change)])
    assert merged.entries[0].model != merged.entries[1].model == model
    assert "net differs" in merged.warnings[0]


def test_seeds_add_up_though_each_was_tuned_to_its_own_value():
    runs = [run(1, {"knn": 1}, seeds=[2], params={"k": 5}), run(2, {"knn": 1}, seeds=[0, 1], params={"k": 50})]
    assert len(Ranking.of(merge(runs)).entries) == 2
    for entry in (entry for each in runs for entry in each.entries):
        entry.sweep = [{"params": {"k": k}, "auroc": 80.0} for k in (5, 50)]
    assert [entry.seeds for entry in Ranking.of(merge(runs)).entries] == [[0, 1, 2]]


def test_a_failure_replaces_no_figures():
    old, new = run(1, {"knn": 1}), run(2, {"msp": 1})
    new.entries.append(Entry("net", "knn", 0, False, status="failed", reason="Out of memory."))
    merged = merge([old, new])
    assert merged.entry("knn").metrics == old.entry("knn").metrics
    assert "Out of memory." in merged.warnings[0]
    new.provenance["created"] = "2025"
    assert (names(merge([old, new])), merge([old, new]).warnings) == (["net/msp", "net/knn"], [])


def test_partial_reasons_and_warnings_carry_over():
    old, new = run(1, {"a": 1}, partial=["--set x=1"]), run(2, {"b": 1})
    old.warnings, new.warnings = ["Both.", "Old."], ["Both."]
    merged = merge([old, new])
    assert (merged.partial, merged.warnings) == (["--set x=1"], ["Both.", "Old."])

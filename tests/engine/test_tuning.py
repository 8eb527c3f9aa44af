import numpy as np
import pytest

from oodbench import UserError
from tests import world


@pytest.fixture
def spec(tmp_path):
    return world.tuned(world.features(tmp_path)) | {"postprocessors": ["toy-column"]}


def test_the_best_point_is_chosen_and_the_sweep_is_kept(spec):
    results = world.run(spec)
    [entry] = results.entries
    assert results.rows[0]["params"] == {"index": 1, "sign": 1.0}
    assert [point["params"]["index"] for point in entry.sweep] == [0, 1, 2, 99]
    assert entry.sweep[1]["auroc"] > 95 > entry.sweep[0]["auroc"]
    assert entry.sweep[3] == {"params": {"index": 99}, "reason": "there is no such feature"}


def test_a_given_value_is_fixed_and_a_list_joins_the_grid(spec):
    methods = [{"fixed": {"use": "toy-column", "index": 2}}, {"toy-column": {"sign": [-1, 1, 2]}}]
    fixed, wide = world.run(spec | {"postprocessors": methods}).entries
    assert (fixed.params["index"], fixed.sweep) == (2, [])
    assert len(wide.sweep) == 12
    assert wide.params == {"index": 1, "sign": 1.0}  # the first of the two that tie


def test_without_tuning_data_the_defaults_apply(spec):
    del spec["tuning"]
    assert world.run(spec).entries[0].params["index"] == 0


def test_a_grid_with_no_possible_point_is_skipped(spec):
    [entry] = world.run(spec | {"postprocessors": [{"toy-column": {"index": [50, 60]}}]}).entries
    assert entry.status == "skipped"
    assert "no point of its grid is possible" in entry.reason


def test_changing_only_test_data_changes_no_choice(spec, tmp_path):
    spec["postprocessors"] = ["toy-column", "react", "knn", "ash", "vim"]
    before = world.run(spec)
    for name, shift in {"test": 50, "noise": -50, "dark": -50}.items():
        values = np.random.default_rng(len(name)).normal(size=(40, 4)) + np.array([0, 0, shift, 0])
        np.savez(tmp_path / f"{name}.npz", features=values)
    after = world.run(spec, cache_dir=tmp_path / "other")
    assert [(e.params, e.sweep) for e in before.entries] == [(e.params, e.sweep) for e in after.entries]
    assert before.rows[0]["auroc"] != after.rows[0]["auroc"]


def share_a_row(folder, source, target, rows=1):
    stored = dict(np.load(folder / f"{target}.npz"))
    stored["features"][:rows] = np.load(folder / f"{source}.npz")["features"][:rows]
    np.savez(folder / f"{target}.npz", **stored)


@pytest.mark.parametrize(("name", "key"), [("val", "id.val"), ("test", "id.test"), ("dark", "ood.far.dark")])
def test_a_tuning_set_that_overlaps_is_refused(spec, tmp_path, name, key):
    share_a_row(tmp_path, name, "tuning")
    with pytest.raises(UserError, match="share 1 identical") as error:
        world.run(spec)
    assert key in str(error.value)


def test_a_tuning_set_can_leave_out_what_it_shares(spec, tmp_path):
    share_a_row(tmp_path, "dark", "tuning", rows=2)
    results = world.run(spec | {"tuning": spec["tuning"] | {"drop_shared": True}})
    assert results.sets["tuning"].count == 28
    assert any("left out 2 samples" in warning for warning in results.warnings)


def test_tuning_on_the_id_test_set_is_refused(spec):
    spec["id"]["val"] = spec["id"]["test"]
    with pytest.raises(UserError, match="share 45 identical"):
        world.run(spec)


def test_other_overlaps_are_reported_with_counts(spec, tmp_path):
    share_a_row(tmp_path, "train", "test", rows=3)
    share_a_row(tmp_path, "noise", "dark", rows=2)
    warnings = " ".join(world.run(spec).warnings)
    assert "id.train and id.test share 3 identical" in warnings
    assert "ood.far.noise and ood.far.dark share 2 identical" in warnings

import numpy as np
import pytest

import oodbench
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


PLUGINS = """
import numpy as np
import torch
from oodbench import Dataset, Postprocessor, Samples, hookimpl

class Memorising(Postprocessor):
    grid = {"by_heart": [True, False]}
    by_heart: bool = True

    def fit(self, data):
        self.known = data.derive(features=lambda batch: batch.features.double()).val.load("features")

    def score(self, batch):
        if self.by_heart:
            return torch.isin(batch.features[:, 0].double(), self.known[:, 0]).double()
        return batch.features[:, 1] + len(self.known)

class Patients(Dataset):
    count: int

    def load(self, root):
        values, units = np.random.default_rng(5).normal(size=(30, 4)) + [0, 3, 0, 0], np.arange(30) % self.count
        values[:, 0] = units  # a patient's samples are alike
        return Samples.from_outputs({"features": values}, np.arange(30) % 3, units=units)

@hookimpl
def oodbench_postprocessors():
    return {"memorising": Memorising}

@hookimpl
def oodbench_datasets():
    return {"patients": Patients}
"""


@pytest.fixture
def memorising(spec, tmp_path):
    def run(patients=None):
        (plugin := tmp_path / "memorising.py").write_text(PLUGINS)
        spec["id"] |= {"val": {"dataset": "patients", "count": patients}} if patients else {}
        return oodbench.run(spec | {"postprocessors": ["memorising"]}, plugins=[plugin])

    return run


@pytest.mark.parametrize("patients", [None, 5])
def test_a_method_is_not_judged_on_the_samples_or_patients_that_it_was_fitted_on(memorising, patients, tmp_path):
    [entry] = memorising(patients).entries
    assert entry.sweep[0] == {"params": {"by_heart": True}, "auroc": 50}
    assert entry.params == {"by_heart": False}
    # The winner is fitted on all 30.
    assert entry.scores["id.test"] == pytest.approx(np.load(tmp_path / "test.npz")["features"][:, 1] + 30)


def test_one_patient_cannot_serve_both_to_fit_and_to_judge(memorising):
    results = memorising(patients=1)
    assert results.entries[0].params == {"by_heart": True}
    assert any("its defaults apply" in warning and "one sample or patient" in warning for warning in results.warnings)


def test_a_method_that_does_not_read_id_val_is_judged_on_all_of_it(spec, tmp_path):
    ours, theirs = (np.load(tmp_path / f"{name}.npz")["features"][:, 2] for name in ("val", "tuning"))
    assert world.run(spec).entries[0].sweep[2]["auroc"] == pytest.approx(100 * (ours[:, None] > theirs).mean())


def test_a_best_point_below_chance_is_named_in_the_results(spec):
    spec["postprocessors"] = [{"toy-column": {"index": 1, "sign": [-1, -2]}}]
    for _ in ("cold", "warm"):
        assert sum("best point is below chance" in warning for warning in world.run(spec).warnings) == 1

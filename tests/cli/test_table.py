import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest

import oodbench
from oodbench import Metric, Results, UserError
from oodbench.results.overlap import Overlap
from tests import world
from tests.made_up import pets

LEADERBOARD = Path(__file__).parents[2] / "leaderboard"


def records(result):
    assert result.exit_code == 0, result.output
    return {row["postprocessor"]: row for row in csv.DictReader(io.StringIO(result.stdout))}


def saved(folder, day, **changes):
    results = pets(**changes)
    results.provenance["created"] = f"2026-01-{day:02}"
    return results.save(folder / f"run-{day}")


def test_a_folder_stands_for_all_its_runs_on_the_data_of_the_newest(cli, tmp_path):
    saved(tmp_path, 1, skills={"trial": 1}, count=20)
    saved(tmp_path, 2, skills={"old": 1})
    saved(tmp_path, 3, skills={"new": 2})
    result = cli("table", tmp_path, "--format", "csv")
    assert list(records(result)) == ["old", "new"]
    assert f"Left out {tmp_path / 'run-1'}" in result.stderr


def test_runs_on_other_data_are_refused(cli, tmp_path):
    result = cli("table", saved(tmp_path, 1, count=20), saved(tmp_path, 2))
    assert (result.exit_code, result.stdout) == (2, "")
    assert "id.test has 20 samples" in result.stderr


@pytest.mark.parametrize("style", ["table", "latex", "markdown", "csv"])
def test_results_of_version_1_are_set(cli, style):
    assert "95.0" in cli("table", Path(__file__).parents[1] / "stored/results-v1", "--format", style).stdout


def test_published_rows_meet_our_sets_by_name_and_get_only_the_means_that_they_cover(cli, tmp_path):
    sets = [{"name": name, "group": "any"} for name in ("Dogs", "cats", "birds")]
    row = {"model": "theirs", "postprocessor": "MSP", "metrics": {"auroc": [99.0, 97.0, 50.0]}}
    table = {"title": "T", "source": "Doe 2020.", "beside": ["pets"], "sets": sets, "rows": [row]}
    (tmp_path / "published").mkdir()
    (tmp_path / "published/doe.json").write_text(json.dumps({"format": "oodbench-published", "version": 1, **table}))
    found = records(cli("table", saved(tmp_path, 1), "--published", "--board", tmp_path, "--format", "csv"))
    assert {name: value for name, value in found["MSP"].items() if value and "auroc" in name} == {
        "near/cats/auroc": "97.0",
        "near/dogs/auroc": "99.0",
        "near/auroc": "98.0",
        "published/birds/auroc": "50.0",
    }
    assert (found["MSP"]["published"], found["strong"]["near/auroc_mark"]) == ("Doe 2020.", "best")


def test_openoods_means_stand_under_ours(cli, tmp_path):
    run = saved(tmp_path, 1, benchmark="openood-cifar10")
    assert records(cli("table", run, "--board", LEADERBOARD, "--format", "csv"))["AdaSCALE-A"]["near/auroc"] == "83.92"


def test_published_with_nothing_to_show_is_an_error(cli, tmp_path):
    assert "no published figures for pets" in cli("table", saved(tmp_path, 1), "--published").stderr


class Missed(Metric):
    label, higher_is_better = "Missed Δ", False

    def compute(self, data):
        return 100 * (data.ood_scores >= np.median(data.id_scores)).mean()


@pytest.fixture
def spec(tmp_path):
    return world.features(tmp_path) | {"postprocessors": ["msp", {"knn": {"k": 3}}]}


def test_a_plugins_metric_has_its_label_and_direction_and_one_of_id_test_stands_once(cli, spec):
    rows = oodbench.run(spec | {"metrics": [Missed(), "aurc"]}, out="results").rows
    found = records(cli("table", "results", "--format", "csv"))
    missed = {name: np.mean([row["missed"] for row in rows if row["postprocessor"] == name]) for name in found}
    assert {name: float(row["missed"]) for name, row in found.items()} == pytest.approx(missed)
    assert (
        found[min(missed, key=missed.get)]["missed_mark"] == "best" != found[max(missed, key=missed.get)]["missed_mark"]
    )
    assert [name for name in found["msp"] if "aurc" in name] == ["aurc", "aurc_sd", "aurc_mark"]
    assert float(found["msp"]["aurc"]) == pytest.approx(rows[0]["aurc"])
    assert r"Missed $\Delta$ $\downarrow$" in cli("table", "results", "--format", "latex").stdout


def test_a_metric_that_one_run_lacks_is_kept_or_named(cli, spec):
    oodbench.run(spec | {"metrics": [Missed()]}, out="results")
    oodbench.run(spec | {"postprocessors": ["msp", "ebo"]}, out="results")
    found = records(cli("table", "results", "--format", "csv"))
    assert {name: bool(row["missed"]) for name, row in found.items()} == {"msp": True, "knn": True, "ebo": False}
    assert "No missed for net/ebo" in cli("table", "results").stdout


def test_one_name_for_two_metrics_is_refused(spec):
    opposite = type("Missed", (Missed,), {"higher_is_better": True})
    runs = [oodbench.run(spec | {"metrics": [metric()]}, out="results").folder for metric in (Missed, opposite)]
    with pytest.raises(UserError, match="different things by the metric 'missed'"):
        Results.load(*runs)


def test_the_specs_published_figures_get_rows_and_follow_a_renamed_entry(cli, spec):
    figures = {"id_accuracy": 40, "knn": {"noise": {"fpr95_out": 90}, "far": {"auroc": 60}}}
    first = oodbench.run(spec | {"published": {"source": "Doe", "figures": {"net": figures}}}, out="results")
    second = oodbench.run(spec | {"postprocessors": [{"knn": {"k": 1}}]}, out="results")
    merged = Results.load(first.folder, second.folder)
    assert list(map(merged.measured, merged.published)) == list(map(first.measured, first.published))
    row = records(cli("table", "results", "--published", "--format", "csv"))["knn (k=3)"]
    shown = [row[name] for name in ("published", "id_accuracy", "far/noise/fpr95_out", "auroc")]
    assert shown == ["Doe", "40.0", "90.0", "60.0"]
    assert "Doe" not in cli("table", "results").stdout


@pytest.mark.parametrize("style", ["table", "latex", "markdown", "csv"])
def test_an_older_runs_leak_is_marked(cli, tmp_path, style):
    saved(tmp_path, 1, overlaps=[Overlap("id.train", "id.test", 40, "samples", leak=True)])
    saved(tmp_path, 2, model="vit")
    assert "Leak: id.train and id.test share 40" in cli("table", tmp_path, "--format", style).stdout


def test_folds_gain_a_method_and_are_averaged(cli, tmp_path):
    spec = world.images(tmp_path)
    known = {"classes": {"by_seed": {0: [0, 1], 1: [1, 2], 2: [0, 2]}}}
    spec |= {"id": {role: spec["id"][role] | known for role in ("train", "test")}, "seeds": [0, 1, 2]}
    spec["models"] = {"frozen": {"model": "toy"}}
    old, new = (world.run(spec | {"postprocessors": [name]}, out="results") for name in ("msp", "knn"))
    found = records(cli("table", "results", "--format", "csv"))
    for name, run in {"msp": old, "knn": new}.items():
        by_seed = np.reshape([row["auroc"] for row in run.rows], (3, -1)).mean(axis=1)
        shown = float(found[name]["auroc"]), float(found[name]["auroc_sd"])
        assert shown == pytest.approx((by_seed.mean(), by_seed.std(ddof=1)))
    assert "Each seed has data sets of its own." in cli("table", "results", "--format", "latex").stdout
    assert cli("leaderboard", "plot", old.folder, new.folder).exit_code == 0
    known["classes"]["by_seed"].pop(2)
    fewer = world.run(spec | {"seeds": [0, 1], "postprocessors": ["msp"]}, out="other")
    assert "follows the seeds [0, 1, 2]" in cli("table", old.folder, fewer.folder).stderr

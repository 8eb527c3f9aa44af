import csv
import io
import json
from pathlib import Path

import pytest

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

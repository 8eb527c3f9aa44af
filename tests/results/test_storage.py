import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from oodbench.errors import DataError
from oodbench.metrics import MetricInfo
from oodbench.results.measurement import measure
from oodbench.results.results import Results
from oodbench.results.tables import render
from oodbench.site.board import read
from oodbench.site.entries import entry_files
from oodbench.site.schema import EntryFile
from tests.made_up import contaminated_bags, hostile, pets

STORED = Path(__file__).parents[1] / "stored" / "results-v1"


@pytest.mark.parametrize("make", [pets, contaminated_bags, hostile])
def test_results_come_back_as_they_were_saved(make, tmp_path):
    results = make()
    loaded = Results.load(results.save(tmp_path / "run"))
    assert loaded.rows == results.rows
    assert render(loaded) == render(results)
    assert loaded.folder == tmp_path / "run"
    for key, scores in results.entries[0].scores.items():
        assert loaded.entries[0].scores[key].tolist() == scores.tolist()
        assert loaded.sets[key].arrays["ids"].tolist() == results.sets[key].arrays["ids"].tolist()


def test_a_folder_of_runs_gives_its_newest_finished_one(tmp_path):
    for name, year in {"a": 2021, "b": 2023, "c": 2022, ".unfinished": 2024}.items():
        pets(benchmark=name, provenance={"created": f"{year}-01-01"}).save(tmp_path / name)
    assert Results.load(tmp_path).benchmark == "b"
    assert Results.load(tmp_path / "a").benchmark == "a"
    with pytest.raises(DataError, match="no results at"):
        Results.load(tmp_path / "d")


def test_the_first_format_still_opens_and_its_replicates_still_pair():
    results = Results.load(STORED)
    assert results.rows[0]["instance_auroc"] == pytest.approx(100 * 35 / 46)
    assert results.flagged("method", "stained")[0]["coords"] == [2, 3]
    stored = results.entries[0].replicates
    measure(results)
    assert results.entries[0].replicates == stored


def test_the_second_format_opens_with_its_folds_and_without_its_plugin():
    results = Results.load(STORED.with_name("results-v2"))
    assert [row["kept"] for row in results.rows] == [80, 90]
    assert results.metric("kept") == MetricInfo("Kept", 1, per_set=False)
    assert results.sets["id.test"].at(1).arrays["ids"][0] == "1"
    assert (results.predictions("method", seed=1) == results.labels(seed=1)).all()
    assert (results.mark, results.measured(results.published[0])) == ("OVERLAP", 85)
    rows = results.rows
    measure(results)
    assert results.rows == rows
    assert read(STORED.with_name("entry-v2.json"), EntryFile) == entry_files(results)[0]


def test_several_paths_are_merged(tmp_path):
    pets("a").save(tmp_path / "a")
    pets("b").save(tmp_path / "b")
    assert {row["model"] for row in Results.load(tmp_path / "a", tmp_path / "b").rows} == {"a", "b"}


def test_a_table_needs_no_scores_and_no_heavy_library(tmp_path):
    pets().save(tmp_path)
    shutil.rmtree(tmp_path / "scores")
    code = (
        "import sys; from oodbench import Results; from oodbench.results.tables import render;"
        "print(render(Results.load(sys.argv[1])), {'torch', 'scipy', 'pandas', 'matplotlib'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, tmp_path], cwd=STORED.parents[2], encoding="utf-8")
    assert "strong" in printed
    assert printed.endswith("set()\n")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content.update(version=3), "format version 3.*Upgrade"),
        (lambda content: content.pop("format"), "not an oodbench results file"),
        (lambda content: content.pop("entries"), "damaged: 'entries' is missing"),
        (lambda content: content["entries"][0].update(status="fine"), "damaged: entries.0.status"),
        (lambda content: content["entries"][0]["metrics"]["ood.far.stained"].update(auroc=101), "auroc of net/method"),
        (lambda content: content["entries"][0]["replicates"]["ood.far.stained"].update(auroc="1:AA=="), "damaged"),
    ],
)
def test_a_damaged_or_newer_file_is_named(damage, message, tmp_path):
    damage(content := json.loads((STORED / "results.json").read_bytes()))
    (tmp_path / "results.json").write_text(json.dumps(content))
    with pytest.raises(DataError, match=f"results.json .*{message}"):
        Results.load(tmp_path)


@pytest.mark.parametrize("name", ["results.json", "scores/entry-0.npz"])
def test_a_truncated_file_is_named(name, tmp_path):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    (tmp_path / name).write_bytes((STORED / name).read_bytes()[:300])
    with pytest.raises(DataError, match=f"{Path(name).name} is .*damaged"):
        Results.load(tmp_path).scores("method")

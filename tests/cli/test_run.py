import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from oodbench import Results
from oodbench.cache.dependencies import CACHE_FOLDER
from oodbench.spec.describe import outline_of_class, outline_of_source
from oodbench.spec.registry import BASES, Registry
from tests import world

KEYS = (
    "benchmark model postprocessor group ood seed params status auroc id_accuracy aupr_in aupr_out fpr95_in fpr95_out"
)


@pytest.fixture
def spec(tmp_path):
    return world.features(tmp_path) | {"postprocessors": ["msp", "knn"]}


def test_results_go_to_standard_output_and_to_a_folder(cli, write_spec, spec):
    outcome = cli("run", write_spec(spec), "--format", "json", "--out", "here")
    rows, saved = json.loads(outcome.stdout), Results.load("here")
    assert outcome.exit_code == 0
    assert [(row["postprocessor"], row["ood"]) for row in rows] == [
        (m, s) for m in ("msp", "knn") for s in ("noise", "dark")
    ]
    assert set(KEYS.split()) <= rows[0].keys()
    assert saved.rows == rows
    assert saved.partial == []
    assert saved.entry("knn").provenance["postprocessor"]["package"] == "oodbench"
    assert saved.provenance.keys() >= {"spec", "device", "precision", "versions", "seconds"}
    assert (saved.folder / "report.html").is_file()
    assert len(list(csv.DictReader(cli("run", write_spec(spec), "--format", "csv").stdout.splitlines()))) == 4


def test_a_second_run_leaves_the_first_and_a_repeat_adds_nothing(write_spec, spec):
    path = write_spec(spec)
    for only in ("msp", "knn", "msp"):
        subprocess.run([sys.executable, "-m", "oodbench", "run", path, "--only", only], check=True)
    runs = [Results.load(folder) for folder in Path("results").iterdir()]
    assert sorted((run.entries[0].postprocessor, len(run.entries), run.partial) for run in runs) == [
        ("knn", 1, []),
        ("msp", 1, []),
    ]


@pytest.mark.parametrize("option", [("--limit", "30"), ("--set", "postprocessors.knn.k=5")])
def test_a_changed_benchmark_is_marked_partial(cli, write_spec, spec, option):
    assert "partial" in cli("run", write_spec(spec), *option).stdout.lower()
    assert Results.load("results").partial == [" ".join(option)]


def test_a_failing_method_is_named_and_the_rest_are_saved(cli, write_spec, spec):
    path = write_spec(spec | {"postprocessors": ["toy-raises", "msp"]})
    outcome = cli("run", path, "--plugin", world.TOYS, "--format", "json")
    assert outcome.exit_code == 1
    assert "'toy-raises' from toys.py failed: ZeroDivisionError: oops" in outcome.stderr
    assert [row["status"] for row in Results.load("results").rows] == ["failed", "failed", "ok", "ok"]


def test_a_nan_score_names_its_sample_and_costs_that_set(tmp_path, spec):
    values = np.load(tmp_path / "dark.npz")["features"]
    values[7, 0] = -1
    np.savez(tmp_path / "dark.npz", features=values)
    noise, dark = world.run(spec | {"postprocessors": ["toy-root"]}).rows
    assert (noise["status"], dark["status"]) == ("ok", "failed")
    assert "the sample '7' is nan" in dark["reason"]
    assert "auroc" not in dark


def test_all_that_is_missing_is_listed_before_any_work(cli, write_spec, tmp_path, work):
    spec = world.images(tmp_path) | {"postprocessors": ["msp", "knn"]}
    spec["models"]["other"] = {"model": "toy", "checkpoint": "gone.pt"}
    for name in ("train", "dark"):
        (tmp_path / f"{name}.npz").unlink()
    options = write_spec(spec), "--plugin", world.TOYS
    for command in ("run", "check"):
        refused = cli(command, *options)
        assert refused.exit_code == 2
        assert all(word in refused.stderr for word in ("train.npz", "dark.npz", "gone.pt", "--skip-missing"))
    assert work() == {}
    rows = json.loads(cli("run", *options, "--skip-missing", "--format", "json").stdout)
    assert [(row["ood"], row["status"]) for row in rows] == [("noise", "ok"), *[("noise", "skipped")] * 3]
    assert len(Results.load("results").partial) == 3
    world.images(tmp_path)
    assert len(json.loads(cli("run", *options, "--skip-missing", "--format", "json").stdout)) == 8


def test_a_wrong_width_is_named_with_its_file(cli, write_spec, spec, tmp_path):
    np.savez(tmp_path / "dark.npz", features=np.ones((5, 7)))
    outcome = cli("run", write_spec(spec))
    assert outcome.exit_code == 2
    assert "dark.npz) holds features of width 7" in outcome.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["quikstart"], "Did you mean 'quickstart'"),
        (["spec.yaml", "--device", "cuda:99"], "--device cpu"),
        (["spec.yaml", "--device", "gpu"], "--device cpu"),
        (["spec.yaml", "--precision", "int4"], "Unknown precision"),
        (["spec.yaml", "--plugin", "absent.py"], "no such Python file"),
        (["spec.yaml", "--cache-dir", "spec.yaml/cache"], "--cache-dir"),
        (["spec.yaml", "--out", "spec.yaml/out"], "--out"),
    ],
)
def test_a_mistake_gets_one_message_with_the_next_step(cli, write_spec, spec, monkeypatch, arguments, words):
    monkeypatch.chdir(write_spec(spec).parent)
    outcome = cli("run", *arguments)
    assert (outcome.exit_code, outcome.stdout) == (2, "")
    assert words in outcome.stderr


def test_check_says_what_would_run_without_running_it(cli, write_spec, tmp_path, work):
    spec = world.tuned(world.images(tmp_path)) | {"postprocessors": ["msp", "react", "mos"]}
    options = write_spec(spec), "--plugin", world.TOYS
    outcome = cli("check", *options)
    assert outcome.exit_code == 0
    assert "would run: msp, react (grid of 4)" in outcome.stdout
    assert "would skip (needs group_logits" in outcome.stdout
    assert f"Disk: {(45 + 40 + 20 + 30 + 30) * 19 * 4 / 1024:.1f} KiB" in outcome.stdout
    assert work() == {}
    cli("run", *options)
    assert "Disk: 0.0 B" in cli("check", *options).stdout


@pytest.mark.parametrize("arguments", [["--help"], *(["list", kind] for kind in (*BASES, "benchmarks"))])
def test_help_and_lists_import_nothing_heavy(arguments):
    outcome = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "oodbench", *arguments], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in outcome.stderr.splitlines()}
    assert outcome.returncode == 0
    assert "click" in imported
    assert not imported & {"torch", "numpy", "pydantic"}


def test_what_is_listed_from_source_is_what_the_classes_say(cli):
    for offer in Registry().plugins():
        if offer.package == "oodbench" and offer.kind in BASES:
            read, real = outline_of_source(*offer.target.split(":")), outline_of_class(offer.load())
            assert read.summary == real.summary != ""
            assert {*read.parameters, *BASES[offer.kind].parameter_names()} == set(real.parameters)
            assert all(real.values[name] == value for name, value in read.values.items())
    listed = {item["name"]: item for item in json.loads(cli("list", "postprocessors", "--format", "json").stdout)}
    assert listed["react"]["params"]["percentile"] == 90


def test_two_plugins_with_one_name_are_an_error_that_names_both(cli, write_spec, spec, tmp_path):
    (tmp_path / "rival.py").write_text(
        "import oodbench\n@oodbench.hookimpl\ndef oodbench_postprocessors():\n    return {'msp': 'rival:Mine'}\n"
    )
    outcome = cli("run", write_spec(spec), "--plugin", tmp_path / "rival.py")
    assert outcome.exit_code == 2
    assert "offered by oodbench and rival.py" in outcome.stderr


def test_prune_removes_only_its_own_stale_files(cli, write_spec, spec):
    cli("run", write_spec(spec))
    home = Path(os.environ["OODBENCH_CACHE"])
    theirs = [home / "scores" / ("0" * 32), home / "notes.txt", home / CACHE_FOLDER / "scores" / "notes.txt"]
    for file in theirs:
        file.parent.mkdir(exist_ok=True)
        file.write_text("mine")
    assert "KiB" in cli("cache").stdout
    assert "Removed 0 of" in cli("cache", "prune").stdout
    cli("cache", "prune", "--all")
    assert {file for file in home.rglob("*") if file.is_file()} == set(theirs)
    assert Results.load("results").rows

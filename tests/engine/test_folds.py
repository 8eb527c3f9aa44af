"""Data sets that follow the seed."""

import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import oodbench
from oodbench import Results, UserError, compare, render
from oodbench.results.bootstrap import unpack
from oodbench.results.ranking import Ranking
from oodbench.spec.spec import load_spec
from tests import world
from tests.plugins.cohort import foreign_patches, patches, write_h5

KNOWN = {"by_seed": {0: [0, 1], 1: [1, 2], 2: [0, 2]}}


@pytest.fixture
def spec(tmp_path):
    """Three open-set splits, with a head that is trained on a frozen backbone and one OOD set that all seeds share."""
    spec = world.images(tmp_path)
    spec["ood"] = {"near": {"rest": spec["id"]["test"] | {"classes_except": KNOWN}}, "far": spec["ood"]["far"]}
    spec["id"] = {role: entry | {"classes": KNOWN} for role, entry in spec["id"].items() if role != "val"}
    models = {"head": {"model": "toy-head", "backbone": {"model": "toy"}}, "frozen": {"model": "toy"}}
    return spec | {"models": models, "postprocessors": ["msp", "mds"], "seeds": [0, 1, 2], "metrics": ["oscr", "aurc"]}


def test_each_fold_gives_what_a_spec_of_its_own_does(spec, tmp_path, work):
    results = Results.load(world.run(spec, out="out").folder)
    assert work()["forward"] == 90 + 45 + 40 + 20  # the backbone sees each image once
    for seed, known in KNOWN["by_seed"].items():
        plain = json.loads(json.dumps(spec).replace(json.dumps(KNOWN), json.dumps(known))) | {"seeds": [seed]}
        alone = world.run(plain, cache_dir=tmp_path / f"cache-{seed}")
        fold = replace(results, entries=[entry for entry in results.entries if entry.seed == seed])
        world.assert_same_scores(alone, fold)
        assert [row["id_accuracy"] for row in fold.rows] == [row["id_accuracy"] for row in alone.rows]
        for key in "id.test", "ood.near.rest", "ood.far.noise":
            assert results.sets[key].at(seed).arrays["ids"].tolist() == alone.sets[key].arrays["ids"].tolist()
        assert set(results.labels("rest", seed)) == set("012") - set(results.labels(seed=seed)) != set()
    assert results.overlaps == []
    assert (results.sets["id.test"].count, results.sets["id.test"].units) == (30, 45)


def test_folds_reach_the_table_the_test_the_report_and_the_leaderboard(spec, cli, write_spec):
    options = [write_spec(spec), "--plugin", world.TOYS]
    assert "30 / 30 / 30 samples, by seed" in cli("check", *options).stdout
    printed, results = cli("run", *options).stdout, Results.load("results")
    rows = [row for row in results.rows if (row["model"], row["postprocessor"]) == ("frozen", "msp")]
    means = np.reshape([row["auroc"] for row in rows], (3, 3)).mean(axis=1)
    assert f"{means.mean():.2f} ±{means.std(ddof=1):.2f}" in printed
    assert compare(results, "frozen/msp", "head/mds").overall.first == pytest.approx(means.mean())
    assert "Each seed has data sets of its own" in (results.folder / "report.html").read_text("utf-8")
    for command in "leaderboard add results", "leaderboard build", "table results":
        assert cli(*command.split()).exit_code == 0
    entry = json.loads(next(Path("leaderboard").rglob("frozen--msp*")).read_bytes())
    assert (entry["folds"], entry["seeds"], entry["fingerprint"]) == (True, [0, 1, 2], results.fingerprint)
    assert world.run(spec | {"seeds": [0, 1]}).fingerprint != results.fingerprint


def test_workers_share_the_folds(spec, tmp_path, work):
    alone, whole = world.run(spec, cache_dir=tmp_path / "other"), work()
    shared = world.run(spec, workers=2)
    world.assert_same_scores(alone, shared, tolerance=1e-3)
    assert (work(), shared.provenance["computed"]) == (whole, {})


def test_an_exported_detector_is_that_of_its_seed(tmp_path):
    spec = world.features(tmp_path) | {"postprocessors": ["mds"], "seeds": [3, 4]}
    pool = spec["id"].pop("train") | {"seed": "{seed}"}
    spec["id"] |= {"train": pool | {"part": [0, 0.6]}, "calibration": pool | {"part": [0.6, 1]}}
    results = oodbench.run(spec)
    assert not np.allclose(results.scores("mds", seed=3), results.scores("mds", seed=4))
    for asked, seed in (None, 3), (4, 4):
        detector = oodbench.export(spec, "mds", f"{seed}.ood", seed=asked)
        scores = [verdict.score for verdict in detector.detect(tmp_path / "test.npz")]
        np.testing.assert_allclose(scores, results.scores("mds", seed=seed), rtol=1e-4)


@pytest.fixture
def by_file(tmp_path):
    """Two folds whose test files are copies."""
    spec = world.features(tmp_path) | {"seeds": [0, 1], "postprocessors": ["knn"]}
    for seed in spec["seeds"]:
        shutil.copy(tmp_path / "test.npz", tmp_path / f"test-{seed}.npz")
    spec["id"]["test"]["path"] = str(tmp_path / "test-{seed}.npz")
    return spec


def test_each_seed_is_checked_on_its_own(by_file, tmp_path):
    assert "every seed gives the same samples" in " ".join(oodbench.run(by_file).warnings)
    shutil.copy(tmp_path / "train.npz", tmp_path / "test-1.npz")
    results = oodbench.run(by_file)
    assert results.caveats == ["Leak: id.train and id.test share 90 identical samples under seed 1."]
    assert any(warning.startswith("seed 1: id.train and id.test share 90") for warning in results.warnings)
    shutil.copy(tmp_path / "tuning.npz", tmp_path / "test-1.npz")
    with pytest.raises(UserError, match=r"seed 1: id\.test and tuning share"):
        oodbench.run(by_file | {"tuning": {"dataset": "features", "path": str(tmp_path / "tuning.npz")}})


def test_a_set_that_one_seed_lacks_is_named_and_left_out_for_all(by_file, tmp_path):
    shutil.copy(tmp_path / "dark.npz", tmp_path / "dark-0.npz")
    by_file["ood"]["far"]["dark"]["path"] = str(tmp_path / "dark-{seed}.npz")
    with pytest.raises(UserError, match=r"dark-1\.npz"):
        oodbench.run(by_file)
    results = oodbench.run(by_file, skip_missing=True)
    assert (results.partial, [row["ood"] for row in results.rows]) == (["ood.far.dark is missing"], ["noise"] * 2)


def test_a_broken_file_of_a_later_fold_makes_the_run_partial(tmp_path):
    for folder, bright in {"test-0": 200, "test-1": 180, "dark": 0}.items():
        (tmp_path / folder).mkdir()
        for number in range(4):
            Image.new("L", (8, 8), bright + number).save(tmp_path / folder / f"{number}.png")
    (tmp_path / "test-1" / "cut.png").write_bytes((tmp_path / "dark" / "0.png").read_bytes()[:45])
    spec = world.images(tmp_path) | {"seeds": [0, 1]}
    spec["id"] = {"test": {"dataset": "folder", "path": tmp_path / "test-{seed}"}}
    spec["ood"] = {"far": {"dark": {"dataset": "folder", "path": tmp_path / "dark"}}}
    with pytest.raises(UserError, match=r"cut\.png"):
        world.run(spec)
    results = world.run(spec, skip_broken=True)
    assert results.partial == ["seed 1: id.test is without 1 broken file(s)"]
    assert "--skip-broken" in results.provenance["command"]


def test_samples_that_folds_share_do_not_narrow_the_interval(by_file, tmp_path):
    test = np.load(tmp_path / "test.npz")
    np.savez(tmp_path / "test-1.npz", **{name: test[name][::-1] for name in test})
    results = oodbench.run(by_file | {"postprocessors": ["msp"]})
    first, second = results.entries
    assert first.replicates == second.replicates
    assert unpack(first.replicates["ood.far.noise"]["auroc"]).any()


def test_two_models_on_the_same_folds_are_paired(spec):
    ranking = Ranking.of(world.run(spec | {"models": {"one": "toy", "twin": "toy"}}, only="msp"))
    assert ranking.mean(ranking.entries[0], "auroc", ranking.weights()).over_seeds > 0
    assert ranking.difference(*ranking.entries, "auroc", ranking.weights()).seed_error == 0


TEXT = """
seeds: [3, 7]
id: {test: {dataset: folder, path: "{seed}", seed: {seed}, cap: "{seed}", classes: ["{seed}", "c{seed}"]}}
ood: {far: {x: {by_seed: {3: digits, 7: {dataset: mnist, split: test}}}}}
models: {m: {model: small-cnn, epochs: {by_seed: {3: 1, 7: 2}}}}
postprocessors: msp
"""


def test_the_seed_stands_in_paths_numbers_and_names(tmp_path):
    (file := tmp_path / "spec.yaml").write_text(TEXT)
    spec = load_spec(file)
    test, ood = (entry.dataset for entry in spec.at(7).sets.values())
    assert (test.path, test.seed, test.cap, test.classes) == (tmp_path / "7", 7, 7, [7, "c7"])
    assert (ood.split, spec.models[0].at(7).epochs) == ("test", 2)
    with pytest.raises(UserError, match=r"spec\.yaml:4: ood\.far\.x\.by_seed: has no value for the seed 5"):
        load_spec(file, ["seeds=[3,5]"])
    with pytest.raises(UserError, match="under some seeds only"):
        load_spec(file, ["ood.far={by_seed: {3: {a: digits}, 7: {b: digits}}}"])


def test_five_open_set_splits_of_mnist_run_from_the_shipped_spec(real_data, tmp_path):
    shutil.copytree(real_data / "mnist", tmp_path / "MNIST" / "raw")
    smaller = ["id.train.cap=1000", "id.val.cap=100", "id.test.cap=300", "ood.near.unknown-digits.cap=300"]
    smaller += ["models.small-cnn.epochs=6", "models.small-cnn.preprocess={size: 14, resize: 14}"]
    results = oodbench.run("mnist-open-set", data_root=tmp_path, overrides=smaller, only="mls")
    known = [frozenset(results.labels(seed=seed)) for seed in range(5)]
    assert [len(digits) for digits in set(known)] == [6] * 5
    for seed, row in enumerate(results.rows):
        assert set(results.labels("unknown-digits", seed)) == set("0123456789") - known[seed]
        assert set(results.predictions("mls", "unknown-digits", seed)) <= known[seed]
        assert row["id_accuracy"] > 90
        assert 60 < row["oscr"] < row["auroc"]


def test_the_five_folds_of_clam_run_from_one_spec(real_data, tmp_path):
    rng, clam = np.random.default_rng(0), real_data / "clam"
    for row in csv.DictReader((clam / "camelyon_clean.csv").read_text("utf-8").splitlines()):
        label = "normal" if row["label"] == "normal_tissue" else "ductal"
        write_h5(tmp_path / "h5" / f"{row['slide_id']}.h5", patches(rng, 4, label))
    for number in range(20):
        write_h5(tmp_path / "foreign" / f"{number}.h5", foreign_patches(rng, 4))
    slides = {"dataset": "slides", "path": tmp_path / "h5", "table": clam / "camelyon_clean.csv"}
    slides["splits"] = clam / "camelyon_splits" / "splits_{seed}.csv"
    spec = {
        "id": {split: slides | {"split": split} for split in ("train", "val", "test")},
        "ood": {"far": {"foreign": {"dataset": "slides", "path": tmp_path / "foreign"}}},
        "models": {
            "mil": {"model": "attention-mil", "width": 8, "attention_width": 4, "epochs": 1, "learning_rate": 0.01}
        },
        "postprocessors": ["msp", "instance-knn"],
        "seeds": range(5),
    }
    results = Results.load(oodbench.run(spec, out="out").folder)
    for seed in range(5):
        listed = csv.DictReader((clam / "camelyon_splits" / f"splits_{seed}.csv").read_text("utf-8").splitlines())
        tested = results.sets["id.test"].at(seed).arrays["ids"]
        assert set(tested) == {row["test"] for row in listed} - {""}
        assert len(results.scores("msp", seed=seed)) == len(tested)
        assert results.entry("msp", seed).id_accuracy > 90
        assert {each["bag"] for each in results.flagged(results.entry("instance-knn", seed), "id.test")} <= set(tested)
    assert len({entry.provenance["weights"] for entry in results.entries}) == 5
    assert results.overlaps == []
    assert "±" in render(results)

"""Metrics from plugins, from a spec to the leaderboard."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax

import oodbench
from oodbench import Metric, Results, UserError, compare, metrics, render
from oodbench.results.bootstrap import unpack
from tests import world

PLUGIN = '''
from oodbench import Metric, hookimpl

class Missed(Metric):
    """OOD above the median of ID."""
    label, higher_is_better = "Missed & <b>", False
    def compute(self, data):
        return 100 * (data.ood_scores >= data.id_scores[len(data.id_scores) // 2]).mean()

@hookimpl
def oodbench_metrics():
    return {"missed": Missed}
'''


@pytest.fixture
def spec(tmp_path):
    return world.features(tmp_path) | {"postprocessors": ["msp", {"knn": {"k": 3}}]}


def test_a_metric_in_a_file_reaches_everything_and_opens_without_it(spec, cli, write_spec):
    Path("missed.py").write_text(PLUGIN)
    printed = cli("run", write_spec(spec | {"metrics": ["auroc", "missed", "aupr_in"]}), "--plugin", "missed.py").stdout
    Path("missed.py").unlink()
    results = Results.load("results")
    assert render(results) + "\n" == printed
    assert "Lower is better for Missed & <b>." in " ".join(printed.split())
    assert "AUPR-in" in printed
    row, ids = results.rows[0], results.scores("msp")
    assert row["missed"] == pytest.approx(100 * (results.scores("msp", "noise") >= np.median(ids)).mean())
    assert row["missed_interval"][0] < row["missed"] < row["missed_interval"][1]
    assert (results.metric("missed").label, results.metric("missed").direction) == ("Missed & <b>", -1)
    assert "knn is better than msp" in cli("compare", "results", "msp", "knn", "--metric", "missed").stdout
    assert cli("leaderboard", "add", "results").exit_code == cli("leaderboard", "build").exit_code == 0
    entry = json.loads(next(Path("leaderboard").rglob("net--msp*")).read_bytes())
    assert entry["ood"][0]["metrics"]["missed"] == [pytest.approx(row["missed"], abs=1e-4)]


def test_the_standard_figures_stay_and_a_plugin_meets_the_same_halves(spec):
    class Again(Metric):
        def compute(self, data):
            return metrics.auroc(data.id_scores, data.ood_scores)

    plain, more = oodbench.run(spec), oodbench.run(spec | {"metrics": [Again(), "oscr", "ece"]})
    assert all(before.items() <= after.items() for before, after in zip(plain.rows, more.rows, strict=True))
    for packed in more.entries[0].replicates.values():
        np.testing.assert_allclose(unpack(packed["again"]), unpack(packed["auroc"]), atol=1e-9)


def test_a_metric_that_rests_on_few_samples_gets_a_wider_interval(spec):
    class Median(Metric):
        per_set = False

        def compute(self, data):
            return 50 + np.median(data.id_scores)

    class Doubted(Median):
        def degrees_of_freedom(self, data):
            return 2

    class Rare(Median):
        def sample_size(self, data):
            return 3

    row = oodbench.run(spec | {"metrics": [Median(), Doubted(), Rare()]}).rows[0]
    median, doubted, rare = (np.ptp(row[f"{name}_interval"]) for name in ("median", "doubted", "rare"))
    assert doubted / median == pytest.approx(4.303 / 2.015, rel=0.02)  # Student's t for 2 and for 44
    assert rare > doubted


def test_results_keep_predictions_and_labels_and_the_metrics_follow_from_them(spec, tmp_path):
    results = Results.load(oodbench.run(spec | {"metrics": "all"}, out="out").folder)
    weight = np.load(tmp_path / "head.npz")["weight"]
    logits = {name: np.load(tmp_path / f"{name}.npz")["features"] @ weight.T for name in ("test", "noise")}
    assert results.predictions("knn", "noise").tolist() == logits["noise"].argmax(1).astype(str).tolist()
    assert results.labels().tolist() == list("012" * 15)
    np.testing.assert_allclose(results.entry("knn").arrays["confidence"], softmax(logits["test"], 1).max(1), 1e-5)
    correct, scores = results.predictions("knn") == results.labels(), results.scores("knn")
    first, second = results.rows[2:]
    assert first["id_accuracy"] == pytest.approx(100 * correct.mean())
    assert first["oscr"] == pytest.approx(
        correct.mean() * metrics.auroc(scores[correct], results.scores("knn", "noise"))
    )
    assert first["misclassification_auroc"] == metrics.auroc(scores[correct], scores[~correct])
    assert (first["aurc"], first["aurc_interval"]) == (second["aurc"], second["aurc_interval"])
    test = compare(results, "msp", "knn", "aurc")
    assert (test.overall.scope, test.overall.second, test.parts) == ("id.test", pytest.approx(first["aurc"]), [])
    assert compare(results, "msp", "knn", "ece").overall.p == 1


def test_a_metric_that_does_not_apply_or_fails_is_absent_with_its_reason(spec, tmp_path):
    class Share(Metric):
        def compute(self, data):
            return 250

    class Meddling(Metric):
        def compute(self, data):
            data.id_scores[0] = 0

    np.savez(tmp_path / "test.npz", features=np.load(tmp_path / "test.npz")["features"])
    results = oodbench.run(spec | {"metrics": ["oscr", "aurc", "autc", Share(), Meddling()]}, out="out")
    row = Results.load(results.folder).rows[0]
    assert {"oscr", "aurc", "autc", "share", "meddling"} & row.keys() == {"autc"}
    assert "no labels" in row["absent"]["oscr"]
    assert "read-only" in row["absent"]["meddling"]
    assert "No oscr, aurc: id.test has no labels" in render(results)
    assert any("share failed" in warning and "no percentage" in warning for warning in results.warnings)
    with pytest.raises(UserError, match=r"do not both have oscr: id.test has no labels"):
        compare(results, "msp", "knn", "oscr")


@pytest.mark.parametrize(
    "listed, message",
    [
        (["oscar"], "Did you mean 'oscr'"),
        (["ece", {"ece": {"bins": 5}}], "listed twice"),
        ([{"seed": {"use": "ece"}}], "a 'seed' of their own"),
        ([{"a b": {"use": "ece"}}], "only letters"),
        ([{"auroc": {"bins": 5}}], "takes no parameters"),
        ([{"ece": {"bins": 0}}], "will not do"),
        ({"ece": 1}, "must be a list"),
    ],
)
def test_mistakes_in_the_list_are_named(spec, listed, message):
    with pytest.raises(UserError, match=message):
        oodbench.run(spec | {"metrics": listed})

"""Twenty methods against the per-sample scores that OpenOOD (commit 3c35632) gives on the same features."""

import json

import numpy as np
import pytest
from scipy.stats import rankdata

import oodbench
from tests.plugins.postprocessors.support import REFERENCE, arrays

EXPECTED = json.loads((REFERENCE / "expected.json").read_text())


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OODBENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        return oodbench.run(REFERENCE / "spec.yaml")


@pytest.mark.parametrize("name", EXPECTED)
def test_metrics(results, name):
    (row,) = (row for row in results.rows if row["postprocessor"] == name)
    assert row["status"] == "ok", row["reason"]
    assert row["params"].items() >= EXPECTED[name]["params"].items()
    tolerances = {"auroc": 0.02, "aupr_in": 0.02, "aupr_out": 0.02, "fpr95_in": 100 / 500, "fpr95_out": 100 / 700}
    for metric, tolerance in tolerances.items():
        assert row[metric] == pytest.approx(EXPECTED[name][metric], abs=tolerance + 1e-4), metric


@pytest.mark.parametrize("name", EXPECTED)
def test_every_sample_has_its_rank(results, name):
    ours = np.concatenate([results.scores(name), results.scores(name, "unseen-classes")])
    theirs = np.concatenate([arrays("scores")[f"{name}/{split}"] for split in ("test", "ood")])
    # Their scores are float32, so neighbours can change places.
    assert np.abs(rankdata(ours) - rankdata(theirs)).max() <= 2

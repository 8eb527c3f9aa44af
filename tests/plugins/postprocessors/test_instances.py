import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

import oodbench
from oodbench import Outputs, Reference
from oodbench.contract.outputs import Membership
from oodbench_plugins.postprocessors.instance_split import split_instances
from oodbench_plugins.postprocessors.instances import InstanceKNN
from tests.plugins.cohort import foreign_patches, grid, patches, rows_by_method, write_cohort, write_h5

TRAINED = {"mil": {"model": "attention-mil", "width": 16, "attention_width": 4, "epochs": 3, "learning_rate": 0.01}}


def bags_of(features, sizes, members=None):
    instances = Outputs.of(features=torch.from_numpy(features), digests=torch.arange(len(features)))
    membership = Membership(instances, np.arange(len(features)) if members is None else members, np.cumsum([0, *sizes]))
    bags = Outputs.of(digests=torch.arange(len(sizes)))
    return Outputs(bags.columns, bags.rows, bags.device, membership)


def healthy(rng, sizes):
    return bags_of(rng.normal(3, 1, (sum(sizes), 8)).astype(np.float32), sizes)


def scores(method, bags):
    return torch.cat([method.score(batch) for batch in bags]).numpy()


@pytest.mark.parametrize("aggregate", ["any", "worst", "top", "mean"])
def test_the_size_of_an_id_bag_does_not_make_it_look_foreign(aggregate):
    rng, method = np.random.default_rng(0), InstanceKNN(aggregate=aggregate)
    method.fit(Reference.of(healthy(rng, [10] * 50), healthy(rng, [10] * 400)))
    small, large = (scores(method, healthy(rng, [size] * 150)) for size in (3, 200))
    assert roc_auc_score([1] * 150 + [0] * 150, [*small, *large]) == pytest.approx(0.5, abs=0.17)


@pytest.mark.parametrize("with_val", [False, True])
def test_no_held_out_instance_is_in_the_bank_though_bags_share_them(with_val):
    rng = np.random.default_rng(0)
    train, val = (bags_of(patches(rng, 100), [10] * 200, rng.integers(100, size=2000)) for _ in range(2))
    split = split_instances(Reference.of(train, val if with_val else None), 1000, 10, 1000)
    bank, held_out = (set(part.load("digests").tolist()) for part in (split.bank, split.held_out))
    assert (len(bank), len(held_out), bank & held_out) == (75, 25, set())


def test_the_bank_takes_the_same_few_from_each_bag():
    rng = np.random.default_rng(0)
    data = Reference.of(healthy(rng, [5000, 20, 3]), healthy(rng, [10] * 5))
    first, again = (split_instances(data, 1000, 10, 10).bank.load("digests") for _ in range(2))
    assert first.equal(again)
    assert 20 <= len(first) <= 23 and 7 <= (first < 5000).sum() <= 10 and first[first < 5000].max() > 2500


def test_planted_patches_of_a_huge_slide_are_flagged_with_their_coordinates(tmp_path):
    spec, rng = write_cohort(tmp_path), np.random.default_rng(1)
    huge, planted = patches(rng, 100_000), [17, 54_321, 99_999]
    write_h5(tmp_path / "new" / "clean.h5", huge)
    huge[planted] = foreign_patches(rng, 3)
    write_h5(tmp_path / "new" / "planted.h5", huge)
    write_h5(tmp_path / "new" / "single.h5", patches(rng, 1))
    spec["ood"]["site"] = {"new": {"dataset": "slides", "path": str(tmp_path / "new")}}

    results = oodbench.run(spec | {"models": TRAINED, "postprocessors": ["msp", "instance-knn"]})
    flagged = results.flagged("instance-knn", "new", limit=3)
    assert sorted((patch["bag"], int(patch["instance"]), patch["coords"]) for patch in flagged) == [
        ("planted", row, grid(100_000)[row].tolist()) for row in planted
    ]
    clean, contaminated, single = results.scores("instance-knn", "new")
    assert contaminated < min(clean, single)
    assert len(results.scores("msp", "new")) == 3


def test_shuffling_a_slide_changes_no_score(tmp_path):
    spec, rng = write_cohort(tmp_path), np.random.default_rng(1)
    slide = patches(rng, 500, "ductal")
    for name in "ab":
        write_h5(tmp_path / "new" / f"{name}.h5", rng.permutation(slide))
    spec["ood"]["site"] = {"new": {"dataset": "slides", "path": str(tmp_path / "new")}}
    aggregates = [{name: {"use": "instance-knn", "aggregate": name}} for name in ("any", "attention")]
    methods = ["msp", "ebo", "dice", {"knn": {"k": 3}}, "instances", *aggregates]
    results = oodbench.run(spec | {"models": TRAINED, "postprocessors": methods})
    for entry in results.entries:
        one, other = results.scores(entry.postprocessor, "new")
        assert one == pytest.approx(other, rel=1e-4, abs=1e-4)


def test_instances_need_neither_a_classifier_nor_id_val(tmp_path):
    spec = write_cohort(tmp_path)
    del spec["id"]["val"]
    attention = {"attention": {"use": "instance-knn", "aggregate": "attention"}}
    rows = rows_by_method(spec | {"postprocessors": ["instance-knn", "instances", "msp", attention]})
    assert rows["instance-knn"]["auroc"] == rows["instances"]["auroc"] == 100
    assert rows["msp"]["status"] == "skipped"
    assert "needs attention" in rows["attention"]["reason"]


def test_any_postprocessor_scores_instances_or_says_why_not(tmp_path):
    choices = {
        "two-layers": {"score_with": {"knn": {"k": 2}}, "layers": ["features", "embedding"]},
        "logits": {"score_with": "ebo"},
        "head": {"score_with": "react"},
        "probe": {"score_with": "odin"},
        "head-elsewhere": {"score_with": "ebo", "layers": ["features"]},
        "no-layer": {"layers": ["block9"]},
    }
    methods = [{name: {"use": "instances", **choice}} for name, choice in choices.items()]
    rows = rows_by_method(write_cohort(tmp_path) | {"models": TRAINED, "postprocessors": methods})
    assert rows["two-layers"]["auroc"] == 100
    assert [row["status"] for row in rows.values()] == ["ok"] * 3 + ["skipped"] * 3
    assert "'block9'" in rows["no-layer"]["reason"]

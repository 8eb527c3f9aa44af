"""What must hold for every method."""

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file
from sklearn.metrics import roc_auc_score

import oodbench
from oodbench import Batch, Head, Outputs, Postprocessor
from oodbench.cache import serialization
from oodbench_plugins.postprocessors import CLASSES
from tests.plugins.postprocessors.support import (
    HEAD,
    LABELS,
    QUERIES,
    TRAIN,
    assert_close,
    columns,
    fitted,
    method,
    reference,
    scores,
)

OF_A_CLASSIFIER = {"features", "logits", "head", "train", "targets"}
CACHED = [name for name in CLASSES if set(method(name).needs) <= OF_A_CLASSIFIER and not method(name).probes()]
FEW = TRAIN[:600], LABELS[:600]


def test_there_are_forty_or_more():
    assert len(CLASSES) >= 40 and len(CACHED) >= 32


def test_the_order_of_methods_changes_no_score_and_no_input():
    def run(names):
        data, batch = reference(*FEW), Batch(columns(QUERIES.clone()))
        found = {name: fitted(name, data).score(batch) for name in names}
        assert torch.equal(batch.features, QUERIES) and torch.equal(batch.logits, HEAD(QUERIES))
        assert torch.equal(data.head.weight, weight)
        return found

    weight = HEAD.weight.clone()
    forward, backward = run(CACHED), run(reversed(CACHED))
    assert [name for name in CACHED if not torch.equal(forward[name], backward[name])] == []


@pytest.mark.parametrize("name", CACHED)
def test_a_score_does_not_depend_on_its_batch(name):
    made = fitted(name, reference(*FEW))
    whole, apart = (torch.cat([made.score(Batch(columns(rows))) for rows in QUERIES[:14].split(n)]) for n in (14, 1))
    assert_close(apart, whole, atol=1e-4)


@pytest.mark.parametrize("name", CACHED)
def test_negative_zero_and_huge_features_get_finite_scores(name):
    mean = TRAIN.mean(0)
    train = torch.cat([FEW[0][1:] - mean, torch.zeros(1, 64)])
    data = reference(train, FEW[1].roll(-1), Head(HEAD.weight, HEAD(mean[None])[0]))
    odd = torch.stack([torch.zeros(64), -torch.ones(64), -mean - 0.001, 1e4 * mean, train.mean(0)])
    found = scores(name, data, torch.cat([QUERIES - mean, odd]))
    assert found.isfinite().all() and len(found.unique()) > 100


@pytest.mark.parametrize("name", [name for name in CACHED if "train" in method(name).needs])
def test_a_wide_head_with_few_classes_seen_and_fewer_samples_than_features(name):
    generator = torch.Generator().manual_seed(0)
    centres = 3 * (torch.rand(40, 256, generator=generator) < 0.1).float()
    head = Head(0.05 * (centres - centres.mean()), torch.zeros(40))

    def draw(means):
        return (means + 0.3 * torch.randn(means.shape, generator=generator)).relu()

    labels = torch.arange(200) % 2 * 7
    known, unknown = draw(centres[labels[:50]]), draw(centres[torch.randint(40, (50, 4), generator=generator)].mean(1))
    found = scores(name, reference(draw(centres[labels]), labels, head), torch.cat([known, unknown]))
    assert found.isfinite().all()
    assert roc_auc_score(np.arange(100) < 50, found) > 0.7


@pytest.mark.parametrize(("name", "params"), [*((name, {}) for name in CACHED), ("knn", {"index": "Flat"})])
def test_fitted_state_can_be_stored(name, params):
    def encode(value):
        assert isinstance(value, Head | Outputs | oodbench.Neighbours | Postprocessor)
        public = {key: item for key, item in vars(value).items() if not key.startswith("_")}
        return "kind", public if isinstance(value, Postprocessor) else None

    made = fitted(name, reference(*FEW), **params)
    made.score(Batch(columns(QUERIES[:2])))
    assert serialization.dumps(made, encode)


@pytest.mark.parametrize(
    ("network", "options", "lacking"), [("test_resnet", {}, set()), ("test_vit", {"img_size": 64}, {"rankfeat"})]
)
def test_all_methods_run_and_are_tuned_on_images(network, options, lacking, tmp_path):
    torch.manual_seed(0)
    save_file(timm.create_model(network, num_classes=3, **options).state_dict(), tmp_path / "weights.safetensors")
    rng = np.random.default_rng(0)

    def data(name, count):
        np.savez(
            tmp_path / name,
            images=rng.integers(256, size=(count, 32, 32, 3), dtype=np.uint8),
            labels=np.arange(count) % 3,
        )
        return {"dataset": "arrays", "path": str(tmp_path / f"{name}.npz")}

    model = {"model": "timm", "name": network, "checkpoint": str(tmp_path / "weights.safetensors")}
    spec = {
        "name": "tiny",
        "id": {"train": data("train", 105), "val": data("val", 9), "test": data("test", 9)},
        "tuning": data("tuning", 6),
        "ood": {"far": {"noise": data("noise", 6)}},
        "models": {"tiny": model | {"preprocess": {"size": 64}}},
        "postprocessors": "all",
    }
    rows = oodbench.run(spec).rows
    assert {row["postprocessor"]: row["reason"] for row in rows if row["status"] == "failed"} == {}
    skipped = {row["postprocessor"] for row in rows if row["status"] == "skipped"}
    special = {name for name in CLASSES if not set(method(name).needs) <= {*OF_A_CLASSIFIER, "inputs"}}
    assert skipped == {*special, "mc-dropout", *lacking}

import numpy as np
import pytest
import torch

import oodbench
from oodbench import Outputs, UserError
from oodbench_plugins.models.heads import FlatHead, draw
from tests.plugins.models.common import features_task


def test_the_rate_falls_at_the_ninth_and_tenth_epochs():
    assert [FlatHead().rate(epoch) for epoch in range(10)] == pytest.approx([3e-4] * 8 + [1.8e-4, 1.08e-4])
    assert FlatHead(epochs=1).rate(0) == 3e-4


def test_batches_come_from_every_view_with_their_own_positions():
    views = [Outputs.of(features=torch.tensor([[view, row] for row in range(5)])) for view in range(3)]
    torch.manual_seed(0)
    batches = list(draw(views, steps=5, size=2000))
    assert [len(features) for features, _ in batches] == [2000] * 5
    assert all(torch.equal(features[:, 1].long(), positions) for features, positions in batches)
    counts = torch.cat([features for features, _ in batches]).unique(dim=0, return_counts=True)[1]
    assert counts.tolist() == pytest.approx([10_000 / 15] * 15, rel=0.15)


def test_features_are_streamed_not_loaded_whole():
    reads = []

    class Vast:
        def ensure(self, rows):
            pass

        def read(self, name, rows):
            reads.append(len(rows))
            return torch.zeros(len(rows), 2)

    view = Outputs({"features": Vast()}, np.arange(1_281_167), torch.device("cpu"))
    assert len(list(draw([view] * 10, steps=100, size=512))) == 100
    assert max(reads) <= 4096


def test_views_need_images():
    with pytest.raises(UserError, match="Leave out `views`"):
        FlatHead(views=2).build(features_task(4))


def blobs(path, centres, labels=None):
    features = np.repeat(6 * np.eye(8)[centres], 40, 0) + np.random.default_rng(len(path.name)).normal(
        size=(40 * len(centres), 8)
    )
    np.savez(path, features=features, **({} if labels is None else {"labels": np.repeat(labels, 40)}))
    return {"dataset": "features", "path": str(path)}


def spec_of(folder, labels=(3, 5, 8, 9), **model):
    return {
        "name": "blobs",
        "id": {split: blobs(folder / f"{split}.npz", [0, 1, 2, 3], labels) for split in ("train", "test")},
        "ood": {"far": {"other": blobs(folder / "ood.npz", [6, 7])}},
        "models": {"head": {"epochs": 2, "steps": 150, "batch_size": 16, "learning_rate": 0.003, **model}},
        "postprocessors": ["msp", "mos", "pepr"],
    }


GROUPS = {"groups": {"low": [5, 3], "high": [8, 9]}}


@pytest.mark.parametrize(
    ("model", "methods"),
    [
        ({"model": "flat-head"}, ["msp"]),
        ({"model": "grouped-head", **GROUPS}, ["mos"]),
        ({"model": "pepr-head", **GROUPS}, ["mos", "pepr"]),
        ({"model": "pepr-head", "softmax": "flat", "gamma": 0}, ["msp", "pepr"]),
    ],
)
def test_heads_learn_from_features_and_other_methods_skip_them(tmp_path, model, methods):
    rows = oodbench.run(spec_of(tmp_path, **model)).rows
    assert {row["postprocessor"]: row["status"] for row in rows} == {
        name: "ok" if name in methods else "skipped" for name in ("msp", "mos", "pepr")
    }
    assert all(row["id_accuracy"] > 95 for row in rows if row["status"] == "ok")


def test_unlabelled_training_samples_are_refused(tmp_path):
    with pytest.raises(UserError, match=r"40 of the 160 samples of id\.train have no label"):
        oodbench.run(spec_of(tmp_path, labels=("0", "1", "2", ""), model="flat-head"))

import copy
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import oodbench
from oodbench import Batch, Outputs, Task, UserError
from oodbench.contract.outputs import Membership
from oodbench_plugins.models.mil import AttentionMIL
from oodbench_plugins.models.mil_stages import Pooling
from tests.plugins.cohort import write_cohort


def pooled(stage, embedding, sizes):
    with torch.no_grad():
        return stage(Batch(sizes=torch.tensor(sizes), instances=Batch(embedding=embedding)))


def test_gated_attention_follows_its_formula_bag_by_bag():
    stage, embedding = Pooling("attention", 6, 4, 2).requires_grad_(False), torch.randn(8, 6)
    outputs, bag = pooled(stage, embedding, [1, 2, 5]), embedding[3:]
    (V, U), (v, u) = (part.chunk(2) for part in stage.attention.value_and_gate.parameters())
    weights = ((torch.tanh(bag @ V.T + v) * torch.sigmoid(bag @ U.T + u)) @ stage.attention.weigh.weight[0]).softmax(0)
    torch.testing.assert_close(outputs["instances.attention"][3:], weights)
    torch.testing.assert_close(outputs["features"][[0, 2]], torch.stack([embedding[0], weights @ bag]))
    torch.testing.assert_close(outputs["logits"], stage.head()(outputs["features"]))


@pytest.mark.parametrize(("kind", "expected"), [("mean", [[2, 3], [0, 1]]), ("max", [[3, 4], [0, 1]])])
def test_plain_pooling(kind, expected):
    outputs = pooled(Pooling(kind, 2, 4, 2), torch.tensor([[1.0, 4], [3, 2], [0, 1]]), [2, 1])
    assert outputs["features"].tolist() == expected


def test_augmentation_draws_every_quarter_turn_and_flip_for_each_instance():
    image = torch.arange(16.0).view(4, 4)
    turned = AttentionMIL()._turned(image.expand(300, 1, 4, 4))
    assert (turned - turned.round()).abs().max() < 1e-4
    possible = {tuple(side.rot90(turns).flatten().tolist()) for side in (image, image.T) for turns in range(4)}
    assert set(map(tuple, turned.round().flatten(1).tolist())) == possible


def test_the_best_validation_epoch_is_kept():
    def bags(labels):
        membership = Membership(Outputs.of(features=torch.eye(2)), np.arange(2), np.arange(3))
        return Outputs(Outputs.of(labels=torch.tensor(labels)).columns, np.arange(2), torch.device("cpu"), membership)

    def epochs(count, *kept):
        for epoch in range(count):
            yield epoch
            history.append(copy.deepcopy(stages[-1].state_dict()))

    torch.manual_seed(0)
    model, history = AttentionMIL(epochs=5, width=32, learning_rate=0.01), []
    stages = model.build(Task(("a", "b"), {"features": (2,)}, None, True))
    # The validation labels are the opposite ones, so each epoch is worse than the one before.
    model.train(stages, SimpleNamespace(train=bags([0, 1]), val=bags([1, 0]), epochs=epochs))
    torch.testing.assert_close(stages[-1].state_dict(), history[0])
    assert not history[0]["classifier.weight"].equal(history[-1]["classifier.weight"])


def test_slides_of_three_classes_are_learnt_and_no_postprocessor_fails_on_them(tmp_path):
    model = {"model": "attention-mil", "width": 16, "attention_width": 4, "epochs": 6, "learning_rate": 0.01}
    rows = oodbench.run(write_cohort(tmp_path) | {"models": {"mil": model}, "postprocessors": "all"}).rows
    assert not [(row["postprocessor"], row["reason"]) for row in rows if row["status"] == "failed"]
    done = {row["postprocessor"]: row for row in rows if row["status"] == "ok"}
    assert done.keys() >= {"msp", "mls", "ebo", "dice", "react", "mds", "vim", "instances", "instance-knn"}
    assert done["msp"]["id_accuracy"] == 100


def test_it_needs_bags():
    with pytest.raises(UserError, match="classifies bags"):
        AttentionMIL().build(Task(("a", "b"), {"features": (2,)}, None, False))

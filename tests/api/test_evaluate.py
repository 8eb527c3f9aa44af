import copy
import os
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset, IterableDataset, SubsetRandomSampler, TensorDataset

import oodbench
from oodbench import UserError

GAIN = {"value": 1.0}


class Net(nn.Module):
    """Its head is registered first, and it has a layer that never runs."""

    def __init__(self, finish="logits"):
        super().__init__()
        torch.manual_seed(0)
        self.head, self.unused = nn.Linear(6, 3), nn.Linear(6, 3)
        blocks = (nn.Sequential(nn.Conv2d(n, 6, 3, padding=1), nn.BatchNorm2d(6), nn.ReLU()) for n in (1, 6))
        self.trunk, self.dropout = nn.Sequential(*blocks), nn.Dropout(0.3)
        self.finish, self.limit = finish, 100.0

    def embed(self, images):
        return self.dropout(self.trunk(images).mean((2, 3))).clamp(max=self.limit) * GAIN["value"]

    def forward(self, images):
        logits = self.head(features := self.embed(images))
        forms = {"log_softmax": logits.log_softmax(1), "softmax": logits.softmax(1), "features": features}
        return (forms | {"tuple": (features, logits), "dict": {"logits": logits}, "logits": logits})[self.finish]


class Noisy(Dataset):
    def __init__(self, images, draw):
        self.images, self.draw = images, draw

    def __len__(self):
        return len(self.images)

    def __getitem__(self, row):
        return self.images[row] + self.draw()


class Stream(IterableDataset):
    def __iter__(self):
        return iter(TEST)


def images(count, seed):
    return torch.randn(count, 1, 6, 6, generator=torch.Generator().manual_seed(seed))


TRAIN, TEST = (TensorDataset(images(count, count), torch.arange(count) % 3) for count in (60, 21))
OOD = 3 * images(15, 1)


def evaluate(model=None, postprocessors="ebo", **changes):
    sets = {"test": TEST, "ood": OOD} | changes
    return oodbench.evaluate(model or Net(), postprocessors=postprocessors, **sets)


def energies(model, inputs):
    with torch.no_grad():
        return copy.deepcopy(model).eval()(inputs).logsumexp(1).numpy()


def is_cached():
    return any(Path(os.environ["OODBENCH_CACHE"]).rglob("outputs/*"))


def test_a_module_is_evaluated_and_left_as_it_was():
    model, methods = Net(), ["ebo", "react", "knn", "odin", "gram", "mc-dropout", "rankfeat"]
    model.last = model(OOD)  # a tensor of a graph, as a training step may leave behind
    model.head.bias.requires_grad_(False)
    before, generator = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    results = evaluate(model, methods, train=TRAIN)
    assert torch.equal(torch.get_rng_state(), generator)
    assert [row["status"] for row in results.rows] == ["ok"] * len(methods)
    assert all(part.training and not part._forward_hooks and not part._forward_pre_hooks for part in model.modules())
    assert [name for name, weight in model.named_parameters() if not weight.requires_grad] == ["head.bias"]
    assert all(weight.grad is None for weight in model.parameters())
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    del model.last
    np.testing.assert_allclose(results.scores("ebo", "ood"), energies(model, OOD), rtol=1e-5)


@pytest.mark.parametrize("finish", ["log_softmax", "softmax", "tuple", "dict", "features", "parallel", "double"])
def test_the_logits_are_found_whatever_the_module_returns(finish):
    model = {"parallel": nn.DataParallel(Net()), "double": Net().double()}.get(finish) or Net(finish)
    options = {"output": "features", "head": model.head} if finish == "features" else {}
    results = evaluate(model, ["ebo", "react"], train=TRAIN, **options)
    np.testing.assert_allclose(results.scores("ebo"), energies(Net(), TEST.tensors[0]), rtol=1e-5)
    assert results.entry("react").status == "ok"


@pytest.mark.parametrize(
    "test",
    [
        DataLoader(TEST, batch_size=4, shuffle=True, drop_last=True),
        DataLoader(Stream(), batch_size=4),
        DataLoader(
            [{"x": x / 2, "y": y} for x, y in TEST], collate_fn=lambda s: (2 * s[0]["x"][None], s[0]["y"][None])
        ),
        [{"pixel_values": image, "label": int(label)} for image, label in TEST],
        (TEST.tensors[0].double().numpy(), TEST.tensors[1].numpy()),
    ],
)
def test_every_form_of_data_gives_each_sample_once_and_in_order(test):
    results, plain = evaluate(test=test), evaluate()
    assert results.fingerprint == plain.fingerprint
    assert results.rows == plain.rows and plain.rows[0]["id_accuracy"] is not None


def test_a_sampler_that_picks_a_subset_is_obeyed():
    results = evaluate(test=DataLoader(TEST, batch_size=2, sampler=SubsetRandomSampler([7, 1, 4]), drop_last=True))
    np.testing.assert_allclose(results.scores("ebo"), energies(Net(), TEST.tensors[0][[1, 4, 7]]), rtol=1e-5)


def test_arrays_give_what_the_module_gives():
    model, methods = Net().eval(), ["ebo", "react", "mds"]
    train, test = ((model.embed(each.tensors[0]), each.tensors[1]) for each in (TRAIN, TEST))
    ood = {"far": {"loud": {"features": model.embed(OOD).detach().numpy()}}}
    ours = oodbench.evaluate(train=train, test=test, ood=ood, head=model.head, postprocessors=methods)
    theirs = evaluate(model, methods, train=TRAIN, ood={"loud": OOD})
    assert (ours.rows[0]["group"], ours.rows[0]["id_accuracy"]) == ("far", theirs.rows[0]["id_accuracy"])
    for name in methods:
        np.testing.assert_allclose(ours.scores(name, "loud"), theirs.scores(name, "loud"), rtol=1e-3)


def test_logits_alone_are_enough_for_the_methods_that_read_them():
    logits = {"logits": np.array([[3.0, 0], [0, 4]])}
    rows = oodbench.evaluate(test=logits, ood={"logits": np.ones((2, 2))}, postprocessors=["mls", "knn"]).rows
    assert (rows[0]["auroc"], rows[1]["status"]) == (100, "skipped")


def test_an_instance_of_a_postprocessor_is_taken():
    class Largest(oodbench.Postprocessor):
        def score(self, batch):
            return batch.logits.amax(1)

    results = evaluate(postprocessors=[Largest(), "mls"])
    np.testing.assert_allclose(results.scores("largest"), results.scores("mls"))


def test_a_second_call_is_cached_until_anything_changes(monkeypatch):
    def computed(model, **changes):
        return sum(evaluate(model, **changes).provenance["computed"].values())

    assert [computed(Net()), computed(Net())] == [36, 0]
    assert computed(Net(), ood=torch.cat([OOD[1:], images(1, 5)])) == 1
    limited, moved = Net(), Net()
    limited.limit = 50.0
    moved.trunk[0][1].running_mean += 1
    assert [computed(limited), computed(moved)] == [36, 36]
    monkeypatch.setitem(GAIN, "value", 2.0)
    assert computed(Net()) == 36


def test_a_module_that_cannot_be_seen_whole_is_not_cached():
    model = Net()
    model.head.register_forward_hook(lambda _layer, _read, gave: gave * globals()["GAIN"]["value"])
    assert evaluate(model).rows[0]["status"] == "ok"
    assert not is_cached()


@pytest.mark.parametrize("draw", [lambda: float(torch.rand(1) > 2), np.random.default_rng(0).random])
def test_random_transforms_are_named_and_not_cached(draw, capsys):
    assert evaluate(ood=Noisy(OOD, draw)).rows[0]["status"] == "ok"
    assert "ood.ood.ood: it has random transforms" in capsys.readouterr().err
    assert not is_cached()


def test_data_that_changes_later_cannot_poison_the_cache():
    reads = iter(range(1000))
    with pytest.raises(UserError, match="changed between two reads"):
        evaluate(ood=Noisy(OOD, lambda: next(reads) > 35))


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"test": [("cat.png", 0)]}, "id.test: its samples are strs"),
        ({"test": torch.zeros(4, 3, 6, 6)}, r"Net fails on a batch of torch.float32 of the shape \(2, 3, 6, 6\)"),
        ({"test": (OOD, [1])}, "15 samples but 1 labels"),
        ({"ood": []}, "holds no samples"),
        ({"head": "haed"}, "Did you mean 'head'"),
        ({"layers": ["trunk.9"]}, "runs no layer 'trunk.9'"),
        ({"model": Net("features")}, "pass output='features'"),
        ({"model": Net("features"), "output": "features", "head": nn.Linear(3, 6)}, "must be classes×width"),
    ],
)
def test_a_mistake_is_explained(changes, message):
    with pytest.raises(UserError, match=message):
        evaluate(**changes)

import argparse
import collections
import datetime
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

from oodbench import DataError, MissingError, SlideModel, Task, load_weights, read_checkpoint
from oodbench_plugins.models.checkpoints import Uninitialised


def network(classes):
    return nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Linear(4, classes))


def load(path, key=None):
    load_weights(loaded := network(5), read_checkpoint(path, key), path)
    return loaded


def prefixed(prefix, weights):
    return {prefix + name: tensor for name, tensor in weights.items()}


def assert_holds(loaded, weights):
    torch.testing.assert_close(loaded.state_dict(), weights, rtol=0, atol=0)


class AttributeDict(dict):
    pass


WEIGHTS = network(5).state_dict()
OTHER = network(5).state_dict()
PARALLEL = prefixed("module.", WEIGHTS)
BESIDE = {"best": np.float64(0.9), "curve": np.arange(3), "out": Path("runs"), "args": argparse.Namespace(lr=0.1)}
RARER = {
    "when": datetime.datetime(2020, 1, 1),
    "log": collections.defaultdict(list, loss=[1.0]),
    "options": AttributeDict(depth=3),
    "last": collections.deque([1, 2]),
}
ADAM = {"state": {0: {"exp_avg": torch.ones(4, 3)}}, "param_groups": []}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("bare.pt", WEIGHTS),
        ("wrapped.ckpt", {"state_dict": WEIGHTS, "epoch": 3}),
        ("parallel.pth", {"model": PARALLEL, "optimizer": {"state": {}}}),
        ("with-arguments.pth", {"model": WEIGHTS, "args": argparse.Namespace(lr=0.1)}),
        ("compiled.pt", {f"_orig_mod.{name}": tensor for name, tensor in PARALLEL.items()}),
        ("old.pt", {name: tensor for name, tensor in WEIGHTS.items() if "num_batches" not in name}),
        ("parallel.safetensors", PARALLEL),
        (
            "lightning.ckpt",
            {"state_dict": prefixed("model.", WEIGHTS), "callbacks": {"a": {"best": torch.tensor(1.0)}}},
        ),
        ("averaged.pt", torch.optim.swa_utils.AveragedModel(network(5)).state_dict() | PARALLEL),
        ("deep.pt", prefixed("net._orig_mod.backbone.module.", WEIGHTS)),
        ("inner.pt", {name.replace("2.", "2.module."): tensor for name, tensor in WEIGHTS.items()}),
        ("net.pt", {"net": PARALLEL, "acc": torch.tensor(0.9), "optimizer": ADAM}),
        ("nested.pt", {"run": {"weights": WEIGHTS}}),
        ("flat.pt", {**WEIGHTS, "epoch": 3}),
        ("values.pt", {"net": WEIGHTS, **BESIDE, **RARER}),
    ],
)
@pytest.mark.filterwarnings("error")
def test_every_usual_form_gives_the_same_network(tmp_path, name, content):
    (safetensors.torch.save_file if name.endswith("safetensors") else torch.save)(content, tmp_path / name)
    assert_holds(load(tmp_path / name), WEIGHTS)


def test_a_file_of_the_old_format_may_hold_values_too(tmp_path):
    torch.save({"net": WEIGHTS, **BESIDE}, path := tmp_path / "net.pt", _use_new_zipfile_serialization=False)
    assert_holds(load(path), WEIGHTS)


def test_the_network_may_have_a_prefix_that_the_file_lacks():
    load_weights(wrapper := nn.ModuleDict({"body": network(5)}), PARALLEL, Path("net.pt"))
    assert_holds(wrapper["body"], WEIGHTS)


def test_a_file_that_calls_a_function_is_refused_unrun(tmp_path):
    class Writes:
        def __reduce__(self):
            return open, (str(tmp_path / "written"), "w")

    torch.save({"net": WEIGHTS, "extra": Writes()}, tmp_path / "net.pt")
    with pytest.raises(DataError, match="can run code"):
        load(tmp_path / "net.pt")
    assert not (tmp_path / "written").exists()


@pytest.mark.parametrize(
    "content",
    [
        {"student": prefixed("module.backbone.", OTHER), "teacher": prefixed("backbone.", WEIGHTS)},
        {"state_dict": prefixed("module.student.", OTHER) | prefixed("module.teacher.", WEIGHTS)},
    ],
)
def test_of_two_networks_one_must_be_chosen(tmp_path, content):
    torch.save(content, path := tmp_path / "net.pt")
    with pytest.raises(DataError, match=r"fit equally.*checkpoint_key: \w+") as refusal:
        load(path)
    assert "student" in str(refusal.value) and "teacher" in str(refusal.value)
    assert_holds(load(path, "teacher"), WEIGHTS)
    assert_holds(load(path, "student"), OTHER)
    assert load(path, str(refusal.value).rpartition("checkpoint_key: ")[2].rstrip("`."))
    with pytest.raises(DataError, match="nothing under 'pupil'"):
        load(path, "pupil")


@pytest.mark.parametrize(
    ("content", "used", "other"),
    [
        ({"state_dict": OTHER, "state_dict_ema": WEIGHTS}, "state_dict_ema", "state_dict"),
        ({"model": WEIGHTS, "model_ema": OTHER}, "model", "model_ema"),
    ],
)
def test_the_choice_between_raw_and_averaged_weights_is_told(tmp_path, content, used, other):
    torch.save(content, path := tmp_path / "net.pt")
    with pytest.warns(UserWarning, match=f"under '{used}' are used, and not those under '{other}'"):
        assert_holds(load(path), WEIGHTS)
    assert_holds(load(path, other), OTHER)


@pytest.mark.parametrize("prefix", ["", "model."])
def test_unused_tensors_are_named(tmp_path, prefix):
    torch.save(prefixed(prefix, WEIGHTS) | {"criterion.weight": torch.ones(5)}, tmp_path / "net.pt")
    with pytest.warns(UserWarning, match="not used: 'criterion.weight'"):
        assert_holds(load(tmp_path / "net.pt"), WEIGHTS)


@pytest.mark.parametrize(
    ("file", "count"), [("odin-densenet/densenet_cifar10.pth", 497), ("oe-mnist/baseline_epoch_9.pt", 8)]
)
def test_published_files_of_old_releases_are_read(real_data, file, count):
    assert len(read_checkpoint(real_data / "checkpoints" / file)) == count


class GatedAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention_a = nn.Sequential(nn.Linear(512, 256), nn.Tanh())
        self.attention_b = nn.Sequential(nn.Linear(512, 256), nn.Sigmoid())
        self.attention_c = nn.Linear(256, 1)

    def forward(self, hidden):
        return self.attention_c(self.attention_a(hidden) * self.attention_b(hidden)).softmax(0), hidden


class SingleBranch(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.attention_net = nn.Sequential(nn.Linear(width, 512), nn.ReLU(), nn.Dropout(0.25), GatedAttention())
        self.classifiers = nn.Linear(512, 2)
        self.instance_loss_fn = nn.CrossEntropyLoss()

    def forward(self, patches):
        attention, hidden = self.attention_net(patches)
        slide = attention.T @ hidden
        return slide, self.classifiers(slide), attention


def test_the_published_checkpoint_of_clam_loads(real_data):
    class Clam(SlideModel):
        def module(self, width):
            return SingleBranch(width)

    path = real_data / "clam" / "s_0_checkpoint.pt"
    with pytest.warns(UserWarning, match="instance_classifiers.0.weight.*instance_loss_fn.labels"):
        stage = Clam(checkpoint=path).build(Task(("a", "b"), {"features": (1024,)}, None, True))
    stored = torch.load(path, map_location="cpu")
    assert stage.head().weight.equal(stored["classifiers.weight"])
    assert stage.module.attention_net[0].weight.equal(stored["attention_net.module.0.weight"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({name: tensor for name, tensor in WEIGHTS.items() if name != "0.bias"}, r"1 missing \('0.bias \[4\]'\)"),
        (WEIGHTS | {"3.weight": torch.ones(5, 5)}, r"1 unexpected \('3.weight \[5, 5\]'\)"),
        ({"fc.weight": torch.ones(5, 3)}, r"missing \('0.weight \[4, 3\]'.*unexpected \('fc.weight \[5, 3\]'"),
        (WEIGHTS | {"0.weight": torch.ones(4, 9)}, r"0.weight \[4, 9\] in the file, \[4, 3\] in the network"),
        ({"epoch": 3}, "holds no state dict"),
        (network(5), "Python objects"),
    ],
)
def test_what_does_not_fit_is_an_error(tmp_path, content, message):
    torch.save(content, tmp_path / "net.pt")
    with pytest.raises(DataError, match=message):
        load(tmp_path / "net.pt")


def test_half_a_file_and_no_file_are_told_apart(tmp_path):
    with pytest.raises(MissingError):
        load(path := tmp_path / "net.pt")
    torch.save(WEIGHTS, path)
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(DataError, match="cannot be read as a checkpoint"):
        load(path)


def test_no_random_numbers_are_drawn_for_weights_that_will_be_replaced():
    before = torch.get_rng_state()
    with Uninitialised():
        nn.init.trunc_normal_(network(5)[0].weight)
    assert torch.equal(torch.get_rng_state(), before)

import argparse

import pytest
import safetensors.torch
import torch
from torch import nn

from oodbench import DataError, MissingError, read_checkpoint
from oodbench_plugins.models.checkpoints import Uninitialised, restore


def network(classes):
    return nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Linear(4, classes))


def load(path):
    return restore(network, read_checkpoint(path), path)


WEIGHTS = network(5).state_dict()
PARALLEL = {f"module.{name}": tensor for name, tensor in WEIGHTS.items()}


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
    ],
)
def test_every_usual_form_gives_the_same_network(tmp_path, name, content):
    (safetensors.torch.save_file if name.endswith("safetensors") else torch.save)(content, tmp_path / name)
    torch.testing.assert_close(load(tmp_path / name).state_dict(), WEIGHTS, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({name: tensor for name, tensor in WEIGHTS.items() if name != "0.bias"}, r"1 missing \('0.bias'\)"),
        (WEIGHTS | {"extra": torch.ones(1)}, r"1 unexpected \('extra'\)"),
        (WEIGHTS | {"0.weight": torch.ones(4, 9)}, r"1 misshapen \('0.weight'\)"),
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

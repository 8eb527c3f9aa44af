"""Checkpoints whose network differs from the library's own."""

import re

import pytest
import timm
import torch
from torch import nn
from torchvision import models

from oodbench import DataError, Preprocess, UserError
from oodbench_plugins.models.timm_model import Timm
from oodbench_plugins.models.torchvision_model import Torchvision
from tests.plugins.models.common import IMAGES, inputs_of, outputs_of, saved

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SMALL = Preprocess(size=64)


def assert_same(model, network, output="logits"):
    outputs = outputs_of(stage := model.build(IMAGES))
    torch.testing.assert_close(outputs[output], network.eval()(inputs_of(stage)).flatten(1), rtol=1e-4, atol=1e-30)
    assert ("logits" in outputs) == (output == "logits")
    return stage


def changed(network, part, layer):
    network.set_submodule(part, layer)
    return network


@pytest.mark.parametrize(
    ("name", "part"),
    [("shufflenet_v2_x0_5", "fc"), ("mobilenet_v3_small", "classifier"), ("mobilenet_v3_small", "classifier.3")],
)
def test_torchvision_without_a_head_gives_features(tmp_path, name, part):
    network = changed(models.get_model(name), part, nn.Identity())
    assert_same(
        Torchvision(name=name, checkpoint=saved(network, tmp_path / "a"), preprocess=SMALL), network, "features"
    )


@pytest.mark.parametrize("name", ["test_resnet", "test_convnext", "levit_128s"])
def test_timm_without_a_head_gives_features(tmp_path, name):
    network = timm.create_model(name, num_classes=0)
    assert_same(Timm(name=name, checkpoint=saved(network, tmp_path / "a")), network, "features")


@pytest.mark.parametrize(
    ("name", "part", "head", "activation"),
    [
        ("shufflenet_v2_x0_5", "fc", nn.Sequential(nn.Dropout(), nn.Linear(1024, 3)), None),
        ("shufflenet_v2_x0_5", "fc", nn.Linear(1024, 3, bias=False), None),
        ("shufflenet_v2_x0_5", "fc", nn.Sequential(nn.BatchNorm1d(1024), nn.Dropout(), nn.Linear(1024, 3)), None),
        ("mnasnet0_5", "classifier", nn.Linear(1280, 3), None),
        ("mobilenet_v3_small", "classifier", nn.Linear(576, 3), None),
        ("mobilenet_v3_small", "classifier.3", nn.Sequential(nn.Dropout(), nn.Linear(1024, 3)), None),
        (
            "mnasnet0_5",
            "classifier",
            nn.Sequential(nn.Linear(1280, 8), nn.GELU(), nn.Dropout(), nn.Linear(8, 3)),
            "gelu",
        ),
    ],
)
def test_a_replaced_head_is_rebuilt(tmp_path, name, part, head, activation):
    path = saved(network := changed(models.get_model(name), part, head), tmp_path / "a")
    assert_same(Torchvision(name=name, checkpoint=path, preprocess=SMALL, head_activation=activation), network)


def test_an_activation_is_not_guessed(tmp_path):
    network = timm.create_model("test_resnet", num_classes=0)
    head = nn.Sequential(nn.Linear(network.num_features, 8), nn.ReLU(), nn.Linear(8, 4))
    path = saved(changed(network, "fc", head), tmp_path / "a")
    with pytest.raises(UserError, match=r"head_activation: relu.*headless: true"):
        Timm(name="test_resnet", checkpoint=path).build(IMAGES)
    assert_same(Timm(name="test_resnet", checkpoint=path, head_activation="relu"), network)
    assert_same(
        Timm(name="test_resnet", checkpoint=path, headless=True), changed(network, "fc", nn.Identity()), "features"
    )


def test_a_head_beside_its_backbone_is_used(tmp_path):
    network = timm.create_model("test_resnet", num_classes=3)
    weights = network.state_dict().items()
    torch.save({name if name.startswith("fc.") else f"backbone.{name}": each for name, each in weights}, tmp_path / "a")
    assert_same(Timm(name="test_resnet", checkpoint=tmp_path / "a"), network)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("test_resnet", {"in_chans": 1}),
        ("test_vit", {"img_size": 48, "in_chans": 1}),
        ("vit_tiny_patch16_224", {"img_size": 32, "init_values": 0.5, "global_pool": "avg", "reg_tokens": 2}),
    ],
)
def test_timm_reads_arguments_from_shapes(tmp_path, name, options):
    network = timm.create_model(name, num_classes=3, **options)
    assert_same(Timm(name=name, checkpoint=saved(network, tmp_path / "a")), network)


def test_torchvision_reads_channels_from_shapes(tmp_path):
    network = changed(models.shufflenet_v2_x0_5(num_classes=3), "conv1.0", nn.Conv2d(1, 24, 3, 2, 1, bias=False))
    model = Torchvision(name="shufflenet_v2_x0_5", checkpoint=saved(network, tmp_path / "a"), preprocess=SMALL)
    with pytest.warns(UserWarning, match="reads 1 channel"):
        assert assert_same(model, network).recipe.channels == 1


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_an_auxiliary_head_may_keep_the_old_classes(tmp_path):
    network = changed(models.googlenet(transform_input=True, init_weights=False), "fc", nn.Linear(1024, 3))
    assert_same(Torchvision(name="googlenet", checkpoint=saved(network, tmp_path / "a"), preprocess=SMALL), network)


@pytest.mark.parametrize("version", [1, 2])
def test_both_versions_of_mnasnet(tmp_path, version):
    network = models.mnasnet0_5()
    (state := network.state_dict()).clear()
    state._metadata[""]["version"] = version
    network.load_state_dict(state, strict=False)
    assert network.layers[0].out_channels == {1: 32, 2: 16}[version]
    assert_same(Torchvision(name="mnasnet0_5", checkpoint=saved(network, tmp_path / "a"), preprocess=SMALL), network)


def test_the_layer_names_of_the_official_densenet(tmp_path):
    network = models.densenet121()
    weights = {name: each for name, each in network.state_dict().items() if "num_batches" not in name}
    old = {re.sub(r"(denselayer\d+\.[a-z]+)([12])", r"\1.\2", name): each for name, each in weights.items()}
    torch.save(old, tmp_path / "a", _use_new_zipfile_serialization=False)
    assert_same(Torchvision(name="densenet121", checkpoint=tmp_path / "a", preprocess=SMALL), network)


def test_a_deeper_network_is_not_cut_down_to_fit(tmp_path):
    with pytest.raises(DataError, match=r"unexpected \('layer1.2.conv1.weight"):
        Torchvision(name="resnet18", checkpoint=saved(models.resnet34(), tmp_path / "a")).build(IMAGES)
    path = saved(timm.create_model("test_vit", pre_norm=True), tmp_path / "b")
    with pytest.raises(DataError, match="norm_pre"):
        Timm(name="test_vit", checkpoint=path).build(IMAGES)


@pytest.mark.parametrize("keys", [("state_dict", "state_dict_ema"), ("model", "model_ema")])
def test_timm_takes_the_average_as_it_does_itself(tmp_path, keys):
    torch.save({key: timm.create_model("test_resnet").state_dict() for key in keys}, path := tmp_path / "a")
    with pytest.warns(UserWarning, match=f"under '{keys[1]}' are used"):
        assert_same(Timm(name="test_resnet", checkpoint=path), timm.create_model("test_resnet", checkpoint_path=path))

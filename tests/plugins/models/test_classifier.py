"""Features, head and layers are found in the families of timm and torchvision."""

import pytest
import timm
import torch
from torch import nn
from torchvision import models

from oodbench import Batch, MissingError, Network, Preprocess, UserError
from oodbench_plugins.models.timm_model import Timm
from oodbench_plugins.models.torchvision_model import Torchvision
from tests.plugins.models.common import IMAGES, inputs_of, outputs_of, saved

SMALL = Preprocess(size=64)


def with_a_random_head(network):
    for layer in network.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d) and len(layer.weight) == 7:
            nn.init.normal_(layer.weight, std=0.1)
    return network.eval()


def check(stage, network, linear):
    outputs, inputs = outputs_of(stage), inputs_of(stage)
    with torch.no_grad(), Network([stage]).recording() as maps:
        stage(Batch(inputs=inputs))
        torch.testing.assert_close(outputs["logits"], network(inputs))
    assert outputs["logits"].shape == (2, 7) and stage.classes is None
    if linear:
        torch.testing.assert_close(stage.head()(outputs["features"]), outputs["logits"])
    else:
        assert stage.head() is None
    assert list(maps) == list(stage.layers()) and len(maps) >= 3
    assert all(values.ndim == 3 or values.shape[2] == values.shape[3] for values in maps.values())
    return outputs


@pytest.mark.parametrize(
    ("name", "options", "linear"),
    [
        ("resnet10t", {}, True),
        ("vit_tiny_patch16_224", {"img_size": 64}, True),
        ("swin_tiny_patch4_window7_224", {"img_size": 64}, True),
        ("convnext_atto", {}, True),
        ("densenet121", {}, True),
        ("mobilenetv3_small_050", {}, True),  # a hidden layer in the head
        ("deit_tiny_distilled_patch16_224", {"img_size": 64}, False),
    ],
)
def test_timm(tmp_path, name, options, linear):
    network = with_a_random_head(timm.create_model(name, num_classes=7, **options))
    stage = Timm(name=name, checkpoint=saved(network, tmp_path / "net.pt"), preprocess=SMALL).build(IMAGES)
    expected = network.forward_head(network.forward_features(inputs_of(stage)), pre_logits=True)
    torch.testing.assert_close(check(stage, network, linear)["features"], expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "options", "linear"),
    [
        ("resnet18", {}, True),
        ("vit_b_32", {"image_size": 64}, True),
        ("swin_t", {}, True),
        ("convnext_tiny", {}, True),
        ("densenet121", {}, True),
        ("mobilenet_v3_small", {}, True),  # a hidden layer in the head
        ("googlenet", {"transform_input": True, "init_weights": False}, True),  # auxiliary heads
        ("squeezenet1_1", {}, False),
    ],
)
def test_torchvision(tmp_path, name, options, linear):
    network = with_a_random_head(models.get_model(name, num_classes=7, **options))
    stage = Torchvision(name=name, checkpoint=saved(network, tmp_path / "net.pt"), preprocess=SMALL).build(IMAGES)
    check(stage, network, linear)


def test_torchvision_reads_its_own_downloads_with_their_preprocessing(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    (folder := tmp_path / "hub" / "checkpoints").mkdir(parents=True)
    network, weights = models.regnet_x_400mf().eval(), models.RegNet_X_400MF_Weights.IMAGENET1K_V2
    saved(network, folder / weights.url.rpartition("/")[2])
    stage = Torchvision(name="regnet_x_400mf").build(IMAGES)
    expected = network(weights.transforms()(IMAGES.example)[None])
    torch.testing.assert_close(outputs_of(stage, [IMAGES.example])["logits"], expected)
    assert (stage.recipe.resize, stage.classes[0], stage.classes[-1]) == (232, "n01440764", "n15075141")


def test_pretrained_weights_load_without_a_second_request(real_data, monkeypatch):
    network = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    with monkeypatch.context() as patch:
        patch.setattr("timm.models._hub.hf_hub_download", None)
        stage = Timm(name="resnet18.a1_in1k").build(IMAGES)
    assert torch.equal(outputs_of(stage)["logits"], network(inputs_of(stage)))
    assert list(stage.classes) == sorted(path.name for path in (real_data / "imagenet-1k-sample/val").iterdir())


def test_a_network_with_no_head_gives_features(tmp_path):
    network = timm.create_model(name := "vit_small_patch16_224.dino", img_size=64).eval()
    stage = Timm(name=name, checkpoint=saved(network, tmp_path / "net.pt"), preprocess=SMALL).build(IMAGES)
    torch.testing.assert_close(outputs_of(stage), {"features": network(inputs_of(stage))})


def test_the_projection_of_clip_is_features_and_not_logits(tmp_path):
    network = timm.create_model(name := "vit_xsmall_patch16_clip_224.tinyclip_yfcc15m", img_size=64).eval()
    stage = Timm(name=name, checkpoint=saved(network, tmp_path / "net.pt"), preprocess=SMALL).build(IMAGES)
    torch.testing.assert_close(outputs_of(stage), {"features": network(inputs_of(stage))})
    assert stage.shapes == {"features": (512,)}


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Timm(name="resnet50.tv_in1"), "Did you mean 'resnet50.tv_in1k'"),
        (Timm(name="resnett18"), "Did you mean 'resnet18'"),
        (Torchvision(name="resnett18"), "Did you mean 'resnet18'"),
        (Torchvision(name="resnet50", weights="V1"), "IMAGENET1K_V1, IMAGENET1K_V2"),
        (Torchvision(name="vit_b_16", preprocess=SMALL), "only 224 pixels"),
    ],
)
def test_mistakes_are_named(model, message):
    with pytest.raises(UserError, match=message):
        model.build(IMAGES)


def test_a_checkpoint_that_is_not_there_is_missing(tmp_path):
    with pytest.raises(MissingError, match=r"net\.pt"):
        Timm(name="resnet18", checkpoint=tmp_path / "net.pt").build(IMAGES)

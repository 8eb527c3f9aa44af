import copy

import pytest
import timm
import torch
from torch import nn

import oodbench
from oodbench import Batch, Classifier, Encoder, Network, Recipe, fused
from oodbench.adapters import fusion
from oodbench.adapters.convolutions import FusedConv

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")

MANY = 10**6


def trained(name, **options):
    """Statistics and scales as training leaves them, so that folding them in matters."""
    torch.manual_seed(0)
    network = timm.create_model(name, num_classes=7, **options)
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            for values in (layer.running_mean, layer.running_var, layer.weight.data, layer.bias.data):
                values.uniform_(0.5, 1)
    return network.eval().requires_grad_(False)


def classifier(name):
    network = trained(name)
    blocks = [info["module"] for info in network.feature_info]
    return Classifier(network, Recipe(size=64), layers=blocks).eval()


def outputs_and_maps(stage, inputs):
    with Network([stage]).recording() as maps:
        return stage(Batch(inputs=inputs)) | maps


@pytest.mark.parametrize("name", ["resnet18", "resnext26ts", "seresnet18", "mobilenetv2_050", "mobilenetv3_small_050"])
def test_the_fused_copy_gives_the_same_outputs_and_maps_at_any_batch_size(name):
    stage = classifier(name)
    fused_copy = stage.for_inference(MANY)
    assert any(isinstance(layer, FusedConv) for layer in fused_copy.modules())
    assert "batch_norm(" not in fused_copy.network.code
    for quick, size in ((fused_copy, 3), (copy.deepcopy(fused_copy), 1)):
        inputs = torch.randn(size, 3, 64, 64)
        expected = outputs_and_maps(stage, inputs)
        assert len(expected) > 5
        torch.testing.assert_close(outputs_and_maps(quick, inputs), expected, rtol=1e-3, atol=1e-4)


def test_a_stage_is_fused_only_when_it_pays_and_is_left_as_it_was():
    stage = classifier("resnet18")
    before = repr(stage)
    assert stage.for_inference(10) is stage
    assert stage.for_inference(MANY) is not stage
    assert repr(stage) == before


@pytest.mark.parametrize("place", ["", "layer1", "layer1.0.conv1", "layer1.0.bn1", "layer1.0.act1"])
def test_a_hook_that_acts_only_on_some_inputs_is_not_lost(place):
    stage, inputs = classifier("resnet18"), 1e5 * torch.randn(2, 3, 64, 64)
    stage.network.get_submodule(place).register_forward_hook(lambda _layer, _read, gave: gave.clamp(-100, 100))
    found, expected = (outputs_and_maps(each, inputs) for each in (stage.for_inference(MANY), stage))
    torch.testing.assert_close(found["logits"], expected["logits"], rtol=1e-3, atol=1e-3)


class Branching(nn.BatchNorm2d):
    def forward(self, maps):
        return super().forward(maps) if maps.sum() > 0 else maps


class Overwriting(nn.Module):
    """Changes a convolution's input before the sum that fusion would move the convolution to."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(3, 3, 1), nn.Conv2d(3, 3, 1)

    def forward(self, maps):
        return self.first(maps) + self.second(maps.mul_(2))


@pytest.mark.parametrize(("part", "fits"), [(nn.Conv2d(3, 3, 1), True), (Branching(3), False), (Overwriting(), False)])
def test_a_network_that_cannot_be_fused_is_used_as_it_is(part, fits):
    stage = Encoder(nn.Sequential(nn.BatchNorm2d(3), part, nn.Flatten()), Recipe(size=8), layers=["1"])
    assert (fused(stage.eval().requires_grad_(False), MANY, (3, 8, 8)) is not stage) == fits


def test_a_module_in_memory_scores_the_same_when_fused(monkeypatch, tmp_path):
    network, methods = trained("resnet18"), ["ebo", "gram", "rankfeat", "mds-ensemble", "mc-dropout", "odin"]
    network.layer3.append(nn.Dropout(0.2))
    train, test, ood = torch.randn(3, 21, 3, 64, 64) * torch.rand(3, 21, 1, 1, 1)
    data = {"train": (train, torch.arange(21) % 7), "test": test, "ood": ood, "postprocessors": methods}
    plain = oodbench.evaluate(network, **data, cache_dir=tmp_path / "plain", device="cpu")

    monkeypatch.setattr(fusion, "WORTH_VALUES", 1)
    calls, forward = [], FusedConv.forward
    monkeypatch.setattr(FusedConv, "forward", lambda *call: calls.append(1) or forward(*call))
    quick = oodbench.evaluate(network, **data, cache_dir=tmp_path / "quick", device="cpu")
    assert calls
    for ours, theirs in zip(quick.entries, plain.entries, strict=True):
        assert ours.status == "ok", ours.reason
        assert ours.scores["id.test"] == pytest.approx(theirs.scores["id.test"], rel=0.01, abs=1e-3)


class Zeroing(oodbench.Probe):
    def outputs(self, network):
        return ["zeroed"]

    def run(self, network, batch):
        for weight in network.quick.parameters():
            weight.zero_()
        return {"zeroed": network.quick(batch).logits.sum(1)}


class Zeroed(oodbench.Postprocessor):
    def probes(self):
        return [Zeroing()]

    def score(self, batch):
        return batch.zeroed


def test_a_probe_that_changes_the_quick_network_reaches_no_other_method(monkeypatch, tmp_path):
    monkeypatch.setattr(fusion, "WORTH_VALUES", 1)
    network, (test, ood) = trained("resnet18"), torch.randn(2, 4, 3, 64, 64)
    zeroed, plain = oodbench.evaluate(
        network, test=test, ood=ood, postprocessors=[Zeroed(), "mls"], cache_dir=tmp_path, device="cpu"
    ).entries
    assert not zeroed.scores["ood.ood.ood"].any()
    assert plain.scores["ood.ood.ood"] == pytest.approx(network(ood).amax(1).numpy(), rel=1e-3)

import pytest
import timm
import torch
from torch import nn

from oodbench import Batch
from oodbench_plugins.models.classifier import Classifier
from oodbench_plugins.models.fusion import FusedConv, fused
from oodbench_plugins.models.preprocess import Recipe

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")


def trained(name):
    """Statistics and scales as training leaves them, so that folding them in matters."""
    torch.manual_seed(0)
    network = timm.create_model(name, num_classes=7)
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            for values in (layer.running_mean, layer.running_var, layer.weight.data, layer.bias.data):
                values.uniform_(0.5, 1)
    return network.eval().requires_grad_(False)


@pytest.mark.parametrize("name", ["resnet18", "resnext26ts", "seresnet18", "mobilenetv2_050"])
def test_the_fused_network_gives_the_same_logits_at_any_batch_size(name):
    network = trained(name)
    quick = fused(network, (3, 64, 64))
    assert any(isinstance(layer, FusedConv) for layer in quick.modules())
    for size in (3, 1):
        inputs = torch.randn(size, 3, 64, 64)
        torch.testing.assert_close(quick(inputs), network(inputs), rtol=1e-3, atol=1e-4)


def test_a_stage_is_fused_only_when_it_pays_and_keeps_its_features():
    stage, batch = (
        Classifier(trained("resnet18"), Recipe(), ["fc"], []).eval(),
        Batch(inputs=torch.randn(2, 3, 224, 224)),
    )
    assert stage.for_inference(10) is stage
    before, quick = repr(stage), stage.for_inference(1000)
    assert quick is not stage
    assert repr(stage) == before
    torch.testing.assert_close(quick(batch), stage(batch), rtol=1e-3, atol=1e-3)


class Branching(nn.Conv2d):
    def forward(self, maps):
        return super().forward(maps) if maps.sum() > 0 else maps


class Overwriting(nn.Module):
    """Changes a convolution's input before the sum that fusion would move the convolution to."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(3, 3, 1), nn.Conv2d(3, 3, 1)

    def forward(self, maps):
        return self.first(maps) + self.second(maps.mul_(2))


@pytest.mark.parametrize("network", [Branching(3, 3, 1), Overwriting()])
def test_a_network_that_cannot_be_fused_is_used_as_it_is(network):
    assert fused(network.eval().requires_grad_(False), (3, 8, 8)) is network

import pytest
import torch
from torchvision import models

from oodbench.adapters.heads import Trace
from oodbench.cache.keys import key_of


@pytest.mark.parametrize(
    "make, head, first, last",
    [
        (models.resnet18, "fc", "conv1", "layer4"),
        (models.squeezenet1_1, "classifier.1", "features", "classifier"),
        (models.mobilenet_v3_small, "classifier.3", "features.0", "features.12"),
        (lambda: models.VisionTransformer(32, 8, 2, 2, 8, 8, num_classes=8), "heads.head", "conv_proj", "encoder"),
    ],
)
def test_usual_networks_show_their_head_and_blocks(make, head, first, last):
    network = make().eval()
    assert key_of(network) == key_of(network)
    with torch.no_grad():
        trace = Trace(network, lambda: network(torch.randn(2, 3, 32, 32)))
    assert (*trace.head().layers, trace.blocks()[0], trace.blocks()[-1]) == (head, first, last)

import pytest
import torch
from PIL import Image
from torch.nn import functional
from torchvision import models

from oodbench import DataError, Recipe
from oodbench_plugins.models.openood import OpenOOD
from tests.plugins.models.common import IMAGES, inputs_of, outputs_of, saved


def small_checkpoint(path, classes):
    weights = models.resnet18(num_classes=classes).state_dict() | {"conv1.weight": torch.randn(64, 3, 3, 3) / 5}
    torch.save(weights := {name.replace("downsample", "shortcut"): tensor for name, tensor in weights.items()}, path)
    return weights


def plain_forward(weights, maps):
    def unit(maps, convolution, norm, stride=1):
        kernel = weights[f"{convolution}.weight"]
        maps = functional.conv2d(maps, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        parts = ("running_mean", "running_var", "weight", "bias")
        return functional.batch_norm(maps, *(weights[f"{norm}.{part}"] for part in parts))

    maps = unit(maps, "conv1", "bn1").relu()
    for block in (f"layer{layer}.{position}" for layer in (1, 2, 3, 4) for position in (0, 1)):
        shrinks = f"{block}.shortcut.0.weight" in weights
        inner = unit(maps, f"{block}.conv1", f"{block}.bn1", 1 + shrinks).relu()
        skip = unit(maps, f"{block}.shortcut.0", f"{block}.shortcut.1", 2) if shrinks else maps
        maps = (unit(inner, f"{block}.conv2", f"{block}.bn2") + skip).relu()
    return functional.linear(maps.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])


@pytest.mark.parametrize(("classes", "white"), [(10, (1 - 0.4914) / 0.2470), (100, (1 - 0.5071) / 0.2675)])
def test_the_small_resnet_loads_with_its_benchmarks_statistics(tmp_path, classes, white):
    weights = small_checkpoint(tmp_path / "best.ckpt", classes)
    stage = OpenOOD(name="resnet18_32x32", checkpoint=tmp_path / "best.ckpt").build(IMAGES)
    torch.testing.assert_close(outputs_of(stage)["logits"], plain_forward(weights, inputs_of(stage)))
    assert inputs_of(stage, [Image.new("RGB", (32, 32), "white")])[0, 0].mean() == pytest.approx(white)


def test_the_large_resnet_loads_and_is_no_small_one(tmp_path):
    path = saved(network := models.resnet18(num_classes=200).eval(), tmp_path / "best.ckpt")
    stage = OpenOOD(name="resnet18_224x224", checkpoint=path).build(IMAGES)
    torch.testing.assert_close(outputs_of(stage)["logits"], network(inputs_of(stage)))
    assert stage.recipe == Recipe(size=224, resize=256, interpolation="bilinear")
    with pytest.raises(DataError, match=r"misshapen \('conv1.weight \[64, 3, 7, 7\]"):
        OpenOOD(name="resnet18_32x32", checkpoint=path).build(IMAGES)

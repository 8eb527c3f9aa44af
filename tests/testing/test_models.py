import json

import numpy as np
import pytest
import torch
from torch import nn

from oodbench import Head, Model, Stage, UserError, testing
from oodbench.testing.fixtures import WIDTH
from oodbench_plugins.models import CLASSES
from oodbench_plugins.models.slide_model import SlideModel
from tests.plugins.models.common import saved, write_bit

SMALL = {"preprocess": {"size": 32}}
QUICK = {"epochs": 1, "steps": 3, "batch_size": 16}
GROUPS = {"groups": {"first": [0, 1], "second": [2, 3]}}


def torchvision_parameters(name="squeezenet1_1"):
    from torchvision import models

    saved(models.get_model(name, num_classes=4), "net.pt")
    return {"name": name, "checkpoint": "net.pt", **SMALL}


def timm_parameters():
    import timm

    saved(timm.create_model("test_resnet", num_classes=4), "net.pt")
    return {"name": "test_resnet", "checkpoint": "net.pt", **SMALL}


def transformers_parameters():
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    config = transformers.ViTConfig(**sizes, image_size=16, patch_size=8, num_labels=4)
    transformers.ViTForImageClassification(config).save_pretrained("vit")
    transformers.ViTImageProcessor(size={"height": 16, "width": 16}).save_pretrained("vit")
    return {"path": "vit"}


def bit_parameters():
    write_bit("bit.npz", classes=4)
    return {"path": "bit.npz", **SMALL}


def array_parameters(name):
    np.savez("head.npz", **{name: np.random.default_rng(0).normal(size=(4, WIDTH))})
    return {"path": "head.npz"}


PARAMETERS = {
    "timm": timm_parameters,
    "torchvision": torchvision_parameters,
    "transformers": transformers_parameters,
    "bit": bit_parameters,
    "openood": lambda: torchvision_parameters("resnet18") | {"name": "resnet18_224x224"},
    "ensemble": lambda: {"members": [{"model": "torchvision", **torchvision_parameters()}] * 2},
    "linear-head": lambda: array_parameters("weight"),
    "cosine-head": lambda: array_parameters("embeddings"),
    "identity": dict,
    "module": lambda: {"name": "densenet-bc", "args": {"depth": 10, "classes": 4}},
    "small-cnn": lambda: {"epochs": 1},
    "flat-head": lambda: QUICK,
    "grouped-head": lambda: QUICK | GROUPS,
    "pepr-head": lambda: QUICK | GROUPS,
    "attention-mil": lambda: {"epochs": 1, "width": 16, "channels": [2, 2]},
}


class MeanPooling(nn.Sequential):
    def __init__(self, width, classes):
        super().__init__(nn.Linear(width, classes))

    def forward(self, patches):
        return patches.mean(0), super().forward(patches.mean(0))


class Slide(SlideModel):
    def module(self, width):
        return MeanPooling(width, 4)


@pytest.mark.parametrize("name", [*CLASSES, "slide-model"])
def test_every_built_in_passes(name, tmp_path):
    if name == "slide-model":
        report = testing.assert_contract(Slide(checkpoint=saved(MeanPooling(WIDTH, 4), tmp_path / "net.pt")))
    else:
        overrides = [f"{key}={json.dumps(value)}" for key, value in PARAMETERS[name]().items()]
        report = testing.assert_contract(name, kind="model", overrides=overrides)
    assert report.named("not checked") in ([], ["head gives the logits"])


class FaultyStage(Stage):
    def __init__(self, fault):
        super().__init__()
        self.fault, self.linear = fault, nn.Linear(WIDTH, 4)
        self.shapes = {"logits": (5 if fault == "shape" else 4,)}
        if fault == "chance":
            self.linear.bias.data = torch.tensor(np.random.default_rng().random(4), dtype=torch.float32)

    def forward(self, batch):
        logits = self.linear(batch.features)
        if self.fault == "writes":
            batch.digests.zero_()
        return {"logits": logits + batch.features.std() if self.fault == "batch" else logits}

    def head(self):
        return None if self.fault == "batch" else Head(self.linear.weight, self.linear.bias + (self.fault == "head"))


class Faulty(Model):
    fault: str

    def build(self, task):
        if self.fault == "crash":
            raise KeyError("width")
        if task.bags or "features" not in task.shapes or self.fault == "refuses":
            raise UserError("It reads other data.")
        return FaultyStage(self.fault)


@pytest.mark.parametrize(
    "fault, check",
    [
        ("crash", "builds"),
        ("shape", "finite outputs of the declared shapes"),
        ("head", "head gives the logits"),
        ("batch", "independent of batch and order"),
        ("chance", "repeatable build and training"),
        ("writes", "inputs left alone"),
    ],
)
def test_each_fault_fails_its_own_check(fault, check):
    assert testing.check(Faulty(fault=fault)).named("failed") == [check]


def test_a_model_that_refuses_all_the_data_has_not_passed():
    [outcome] = testing.check(Faulty(fault="refuses")).outcomes
    assert (outcome.status, outcome.detail) == ("not checked", "On images: It reads other data.")

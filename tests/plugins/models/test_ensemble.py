import pytest
import timm
import torch

from oodbench import Preprocess, UserError
from oodbench_plugins.models.ensemble import Ensemble
from oodbench_plugins.models.small_cnn import SmallCNN
from oodbench_plugins.models.timm_model import Timm
from tests.plugins.models.common import IMAGES, outputs_of, saved

MODEL = Timm(name="test_resnet")


def member(path, classes=3, **changes):
    return MODEL.fresh(checkpoint=saved(timm.create_model(MODEL.name, num_classes=classes), path), **changes)


def test_both_forms_stack_the_members_and_average_them(tmp_path):
    members = [member(tmp_path / name) for name in "ab"]
    first, second = (outputs_of(model.build(IMAGES))["logits"] for model in members)
    expected = {"member_logits": torch.stack([first, second], 1), "logits": (first + second) / 2}
    for ensemble in (Ensemble(members=members), Ensemble(of=MODEL, checkpoints=[tmp_path / "a", tmp_path / "b"])):
        torch.testing.assert_close(outputs_of(ensemble.build(IMAGES)), expected)


@pytest.mark.parametrize(
    ("changes", "message"), [({"classes": 4}, "classes: 4 against 3"), ({"preprocess": Preprocess(size=32)}, "size=32")]
)
def test_members_must_agree(tmp_path, changes, message):
    with pytest.raises(UserError, match=message):
        Ensemble(members=[member(tmp_path / "a"), member(tmp_path / "b", **changes)]).build(IMAGES)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "either"),
        ({"of": MODEL}, "either"),
        ({"members": [MODEL]}, "two"),
        ({"members": [MODEL, SmallCNN()]}, "pretrained"),
    ],
)
def test_what_is_no_ensemble_is_refused(given, message):
    with pytest.raises(ValueError, match=message):
        Ensemble(**given)

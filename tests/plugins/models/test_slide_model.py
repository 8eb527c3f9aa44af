import re

import pytest
import torch
from torch import nn

import oodbench
from oodbench import SlideModel, Task, UserError
from tests.plugins.cohort import MARKS, WIDTH, write_cohort


def test_the_manuals_plugin_runs_a_trained_classifier_with_its_own_class_order(tmp_path, repository):
    [code] = re.findall(r"```python\n(# my_model.py\n.*?)```", (repository / "docs/bags.md").read_text("utf-8"), re.S)
    (tmp_path / "my_model.py").write_text(code)
    weight = torch.zeros(3, WIDTH)
    weight[[1, 2], [MARKS["ductal"], MARKS["lobular"]]] = 1
    torch.save({"head.weight": weight, "head.bias": torch.tensor([3.5, 0, 0])}, tmp_path / "best.pt")
    model = {"model": "my-model", "checkpoint": str(tmp_path / "best.pt"), "classes": list(MARKS)}
    spec = write_cohort(tmp_path) | {"models": {"mine": model}, "postprocessors": ["instance-knn", "msp", "dice"]}
    rows = oodbench.run(spec, plugins=[tmp_path / "my_model.py"]).rows
    assert [(row["status"], row["id_accuracy"]) for row in rows] == [("ok", 100)] * 3
    assert rows[0]["auroc"] == 100


class TwoHeads(SlideModel):
    returns: object = None

    def module(self, width):
        return nn.ModuleList([nn.Linear(4, 2) for _ in range(3)])

    def apply(self, module, patches):
        outputs = patches.mean(0), module[1](patches.mean(0)), patches[:, 0].softmax(0)
        return self.returns(*outputs) if self.returns else outputs


def build(tmp_path, width=4, **parameters):
    model = TwoHeads(checkpoint=tmp_path / "best.pt", **parameters)
    torch.save(model.module(4).state_dict(), model.checkpoint)
    return model.build(Task(("a", "b"), {"features": (width,)}, None, True))


def test_the_head_is_the_layer_that_gives_the_logits(tmp_path):
    stage = build(tmp_path)
    assert stage.shapes == {"features": (4,), "logits": (2,), "instances.attention": ()}
    assert stage.head().weight.equal(stage.module[1].weight)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"width": 5}, "fails on a slide of 16×5"),
        ({"returns": lambda embedding, logits, attention: logits}, "must return"),
        ({"returns": lambda embedding, logits, attention: (embedding, logits, attention.log())}, "must sum to 1"),
    ],
)
def test_a_network_that_does_not_fit_is_refused(tmp_path, parameters, message):
    with pytest.raises(UserError, match=message):
        build(tmp_path, **parameters)


def test_the_import_of_the_first_manual_still_works():
    from oodbench_plugins.models import slide_model

    assert slide_model.SlideModel is SlideModel

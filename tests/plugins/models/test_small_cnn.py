import json

import pytest
from PIL import Image

from oodbench import DataError, Task, UserError
from oodbench_plugins.models.small_cnn import SmallCNN
from tests.plugins.models.common import features_task, outputs_of


@pytest.mark.parametrize(
    ("mode", "size", "reads"), [("L", (8, 8), (1, 8, 8)), ("RGB", (90, 70), (3, 32, 32)), ("L", (9, 5), (1, 5, 5))]
)
def test_it_takes_its_shape_from_the_id_images_and_reads_any_other(mode, size, reads):
    stage = SmallCNN().build(Task(("a", "b", "c"), {}, Image.new(mode, size), False))
    others = [Image.new("RGB", (50, 41), "red"), Image.new("L", (3, 3))]
    assert {stage.prepare(image, None).shape for image in others} == {reads}
    assert outputs_of(stage, others)["logits"].shape == (2, 3)


def test_it_needs_labelled_images():
    with pytest.raises(UserError, match="use flat-head"):
        SmallCNN().build(features_task(4))
    with pytest.raises(DataError, match="two or more ID classes"):
        SmallCNN().build(Task((), {}, Image.new("L", (8, 8)), False))


def test_the_quickstart_learns_its_digits_and_finds_the_others(cli):
    result = cli("run", "quickstart", "--format", "json")
    rows = json.loads(result.stdout)
    assert result.exit_code == 0 and len(rows) == 18
    assert all(row["status"] == "ok" and row["id_accuracy"] > 97 for row in rows)
    assert all(row["auroc"] > 90 for row in rows if row["postprocessor"] in ("msp", "knn"))

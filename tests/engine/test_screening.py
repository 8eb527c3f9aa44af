import io

import numpy as np
import pytest
from PIL import Image

import oodbench
from oodbench import DataError, Samples
from oodbench.adapters.data import Loaded
from oodbench.engine.request import Request
from tests.plugins.datasets.pictures import draw, noise, write


def opened(labels):
    samples = Samples.from_outputs({"features": np.eye(len(labels))}, labels)
    sets = {"id": {"test": Loaded(samples)}, "ood": {"far": {"o": Loaded(samples)}}}
    with Request(sets | {"models": {"m": "identity"}, "postprocessors": ["knn"]}).open() as context:
        return context.plan


@pytest.mark.parametrize("labels", [[0, -1, 1, -2], ["a", "-1", "b", "-1"], [0.0, -1.0, 0.0, -1.0]])
def test_outliers_leave_an_id_set_and_stay_in_an_ood_set(labels):
    plan = opened(labels)
    assert (plan.sets["id.test"].ids.tolist(), len(plan.sets["ood.far.o"])) == ([0, 2], 4)
    assert "id.test: Left out 2 outlier(s) with a negative label, such as '1'." in plan.warnings


@pytest.mark.parametrize("labels", [[-1, -1, -1], ["a", "", None]])
def test_unlabelled_samples_are_still_id(labels):
    assert len(opened(labels).sets["id.test"]) == 3


def test_labels_of_minus_one_and_one_are_in_doubt():
    with pytest.raises(DataError, match="may be two classes"):
        opened([1, -1, 1])


def test_broken_images_are_listed_together_and_can_be_left_out(tmp_path):
    draw(
        tmp_path,
        *(
            f"{split}/{kind}/{split}{kind}{n}.png"
            for split in ("train", "test", "o")
            for kind in "ab"
            for n in range(3)
        ),
    )
    Image.fromarray(noise(64, 64, 3)).save(content := io.BytesIO(), "JPEG")
    write(tmp_path / "train/b/half.jpg", content.getvalue()[:2000])
    write(tmp_path / "o/a/page.png", "<html>")
    train, test, ood = ({"dataset": "folder", "path": str(tmp_path / name)} for name in ("train", "test", "o"))
    spec = {"id": {"train": train, "test": test}, "ood": {"far": {"o": ood}}, "postprocessors": ["msp"]}
    spec["models"] = {"cnn": {"model": "small-cnn", "epochs": 1}}
    with pytest.raises(DataError, match=r"(?s)2 broken.*id\.train.*half\.jpg.*ood\.far\.o.*page\.png.*--skip-broken"):
        oodbench.run(spec)
    results = oodbench.run(spec, skip_broken=True)
    assert [info.count for info in results.sets.values()] == [6, 6, 6]
    assert results.partial == [f"{key} is without 1 broken file(s)" for key in ("id.train", "ood.far.o")]

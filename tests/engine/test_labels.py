import numpy as np
import pytest

from oodbench import Samples
from oodbench.inference.labels import column_orders
from tests import world


def named(*labels):
    return Samples.from_images(np.zeros((len(labels), 1, 1), np.uint8), labels)


@pytest.mark.parametrize(
    ("known", "width", "sets", "expected"),
    [
        (None, 12, [["2", "10"]], {"2": 2, "10": 10}),
        (["n03", "n01", "n02"], 3, [["n01"]], {"n03": 0, "n01": 1, "n02": 2}),
        (None, 3, [["dog"], ["ant", "cat", "dog"]], {"ant": 0, "cat": 1, "dog": 2}),
        (None, 2, [["1", "2"]], {"1": 0, "2": 1}),
        (None, 1000, [["cat", "dog"]], {}),
    ],
)
def test_classes_find_their_columns_by_name_not_by_position(known, width, sets, expected):
    assert next(iter(column_orders(known, width, [named(*labels) for labels in sets]).values()), {}) == expected


def spec_with_labels(folder, change):
    spec = world.features(folder) | {"postprocessors": ["msp", "mds", "react"]}
    values = np.load(folder / "test.npz")["features"][:40] - np.array([9, 3, 0, 0])
    right = (values @ np.load(folder / "head.npz")["weight"].T).argmax(1)
    np.savez(folder / "test.npz", features=values, labels=change(right))
    return spec


def test_accuracy_is_the_models_own_in_every_row(tmp_path):
    results = world.run(spec_with_labels(tmp_path, lambda right: (right + (np.arange(40) < 4)) % 3))
    assert {row["id_accuracy"] for row in results.rows} == {90.0}
    assert not any("accuracy" in warning for warning in results.warnings)


def test_rotated_labels_raise_a_warning_about_the_class_order(tmp_path):
    results = world.run(spec_with_labels(tmp_path, lambda right: (right + 1) % 3))
    assert results.rows[0]["id_accuracy"] == 0
    assert any("order of the classes" in warning for warning in results.warnings)


def test_accuracy_far_under_the_stated_figure_raises_a_warning(tmp_path):
    spec = spec_with_labels(tmp_path, lambda right: (right + (np.arange(40) < 12)) % 3)
    spec["models"]["net"]["expected_accuracy"] = 95
    assert any("70.0%, far under the expected 95%" in warning for warning in world.run(spec).warnings)


def test_classes_that_match_no_output_give_no_accuracy(tmp_path):
    spec = spec_with_labels(tmp_path, lambda right: np.where(right > 0, "cat", "dog"))
    results = world.run(spec | {"id": {"test": spec["id"]["test"]}})
    assert results.rows[0]["id_accuracy"] is None
    assert any("match no output" in warning for warning in results.warnings)

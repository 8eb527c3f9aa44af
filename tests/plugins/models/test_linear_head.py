import numpy as np
import pytest
import torch

from oodbench import Batch, DataError, UserError
from oodbench_plugins.models.linear_head import LinearHead
from tests.plugins.models.common import IMAGES, features_task

WEIGHT = np.array([[1, 0, 2], [0, -1, 1]], np.float64)
FEATURES = torch.tensor([[1.0, 2, 3]])


def build(folder, task=None, **arrays):
    np.savez(folder / "head.npz", **arrays)
    return LinearHead(path=folder / "head.npz").build(task or features_task(3))


@pytest.mark.parametrize(("more", "expected"), [({}, [[7, 1]]), ({"bias": np.float16([1, -1])}, [[8, 0]])])
def test_logits_by_hand(tmp_path, more, expected):
    stage = build(tmp_path, weight=np.asfortranarray(WEIGHT), **more)
    assert stage(Batch(features=FEATURES))["logits"].tolist() == stage.head()(FEATURES).tolist() == expected


def test_logits_that_came_with_the_data_are_kept(tmp_path):
    stage = build(tmp_path, features_task(3, logits=(2,)), weight=WEIGHT)
    assert stage(Batch(features=FEATURES, logits=torch.tensor([[5.0, 6]])))["logits"].tolist() == [[5, 6]]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"weight": np.ones((2, 4))}, "is 2×4, but the features are 3 wide"),
        ({"weight": WEIGHT.T}, "Transpose it"),
        ({"weight": WEIGHT, "bias": np.ones(3)}, "'weight' has 2 classes, but 'bias'"),
        ({"weight": WEIGHT * np.nan}, "holds NaN"),
        ({"W": WEIGHT}, "It holds: W"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, arrays, message):
    with pytest.raises(DataError, match=f"head.npz.*{message}"):
        build(tmp_path, **arrays)


def test_images_are_not_features(tmp_path):
    with pytest.raises(UserError, match="of the kind `features`"):
        build(tmp_path, IMAGES, weight=WEIGHT)

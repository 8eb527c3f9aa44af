import numpy as np
import pytest
import torch

from oodbench import Batch, DataError
from oodbench_plugins.models.cosine_head import CosineHead
from tests.plugins.models.common import features_task

EMBEDDINGS = np.array([[2.0, 0], [0, -5]])


def test_cosines_and_logits_by_hand(tmp_path):
    np.savez(tmp_path / "text.npz", embeddings=EMBEDDINGS, classes=["dog", "cat"])
    stage = CosineHead(path=tmp_path / "text.npz").build(features_task(2))
    cosines = torch.tensor([[0.6, -0.8], [0, 0]])
    outputs = stage(Batch(features=torch.tensor([[3.0, 4], [0, 0]])))
    torch.testing.assert_close(outputs, {"cosines": cosines, "logits": 100 * cosines})
    assert stage.classes == ["dog", "cat"] and stage.head() is None


def test_embeddings_of_another_width_are_named(tmp_path):
    np.save(tmp_path / "text.npy", EMBEDDINGS)
    with pytest.raises(DataError, match="the features are 3 wide"):
        CosineHead(path=tmp_path / "text.npy").build(features_task(3))

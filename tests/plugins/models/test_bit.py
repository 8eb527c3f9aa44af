import numpy as np
import pytest
import timm
import torch

from oodbench import DataError, MissingError, Recipe
from oodbench_plugins.models.bit import BiT
from tests.plugins.models.common import IMAGES, inputs_of, outputs_of, write_bit


def test_r101x1_is_timms_network_with_the_papers_preprocessing(tmp_path):
    write_bit(path := tmp_path / "BiT-S-R101x1.npz", depths=(3, 4, 23, 3))
    stage, network = BiT(path=path).build(IMAGES), timm.create_model("resnetv2_101x1_bit").eval()
    network.load_pretrained(str(path))
    assert stage.recipe == Recipe(size=480, resize=480, squash=True, mean=(0.5,) * 3, std=(0.5,) * 3)
    stage.recipe = Recipe(size=64, resize=64)
    outputs = outputs_of(stage)
    torch.testing.assert_close(outputs["logits"], network(inputs_of(stage)))
    torch.testing.assert_close(stage.head()(outputs["features"]), outputs["logits"])
    assert stage.classes[0] == "n01440764"


def test_an_absent_or_partial_file_says_where_to_get_it(tmp_path):
    with pytest.raises(MissingError, match="bit_models/BiT-S-R101x1"):
        BiT(path=(path := tmp_path / "bit.npz")).build(IMAGES)
    arrays = write_bit(path)
    del arrays["resnet/block2/unit01/b/group_norm/beta"]
    np.savez(path, **arrays)
    with pytest.raises(DataError, match="block2/unit01/b/group_norm/beta"):
        BiT(path=path).build(IMAGES)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(DataError, match="not a whole BiT file"):
        BiT(path=path).build(IMAGES)

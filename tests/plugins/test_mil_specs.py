"""The shipped specs for bags, end to end on miniatures in the official layouts."""

import json
import pickle

import h5py
import numpy as np
import pytest
import timm
import torch
from scipy.io import savemat

from tests.plugins.datasets.pictures import draw, noise, write
from tests.plugins.datasets.test_published import write_idx

pytestmark = pytest.mark.filterwarnings("ignore:.*not comparable with published")

METHODS = ["msp", "mls", "ebo", "odin", "dice", "knn", "instance-knn"]
PHOTOGRAPHS = ["places365", "svhn", "textures"]
CONTAMINATED = [f"{name}-{amount}" for amount in (1, 20, 50) for name in ("fashion-mnist", "kmnist")]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root, seeds = tmp_path_factory.mktemp("data"), iter(range(99))
    for name in ("MNIST/raw/train", "MNIST/raw/t10k", "FashionMNIST/raw/t10k", "KMNIST/raw/t10k"):
        write_idx(root / f"{name}-images-idx3-ubyte", noise(60, 28, 28, seed=next(seeds)))
        write_idx(root / f"{name}-labels-idx1-ubyte", np.arange(60, dtype=np.uint8) % 2 * 5)
    for name in [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]:
        batch = {"data": noise(16, 3072, seed=next(seeds)), "labels": [0, 1, 5, 9] * 4}
        write(root / "cifar-10-batches-py" / name, pickle.dumps(batch))
    (root / "pcam").mkdir()
    for split, count in {"train": 60, "test": 10}.items():
        arrays = {"x": noise(count, 96, 96, 3, seed=next(seeds)), "y": np.arange(count).reshape(-1, 1, 1, 1) % 2}
        for key, array in arrays.items():
            with h5py.File(root / f"pcam/camelyonpatch_level_2_split_{split}_{key}.h5", "w") as file:
                file[key] = array
    savemat(root / "test_32x32.mat", {"X": noise(32, 32, 3, 6), "y": np.ones((6, 1), np.uint8)})
    draw(root / "dtd/dtd/images", *(f"banded/banded_{number}.jpg" for number in range(6)))
    draw(root / "val_256", *(places := [f"Places365_val_{number:08}.jpg" for number in range(6)]))
    write(root / "places365_val.txt", "".join(f"{name} 0\n" for name in places))
    write(root / "categories_places365.txt", "/a/airfield 0\n")
    torch.save(timm.create_model("test_resnet").state_dict(), root / "backbone.pt")
    return root


@pytest.fixture
def run(cli, root):
    def shortened(name, ood, *more):
        group = {"1": "one-instance", "20": "20-percent", "50": "50-percent"}
        counts = [f"ood.{group.get(each.rpartition('-')[2], 'far')}.{each}.count=4" for each in ood]
        changes = ["id.train.count=50", "id.val.count=6", "id.test.count=6", "seeds=[0]", *counts, *more]
        result = cli("run", name, "--data-root", root, "--format", "json", *(f"--set={each}" for each in changes))
        assert result.exit_code == 0, result.stderr
        rows = json.loads(result.stdout)
        assert {(row["postprocessor"], row["ood"], row["status"]) for row in rows} == {
            (method, each, "ok") for method in METHODS for each in ood
        }
        return rows, result.stderr

    return shortened


def test_the_two_mnist_specs_share_one_training(run):
    _, first = run("mil-mnist", ["fashion-mnist", "kmnist"])
    rows, second = run("mil-mnist-contaminated", CONTAMINATED)
    assert "Training" in first and "Training" not in second
    assert {row["postprocessor"] for row in rows if "instance_auroc" in row} == {"instance-knn"}


@pytest.mark.parametrize("name", ["mil-cifar10", "mil-pcam"])
def test_the_specs_with_a_frozen_backbone(run, root, name):
    model = ["epochs=2", "backbone.name=test_resnet", f"backbone.checkpoint={root / 'backbone.pt'}"]
    _, progress = run(name, PHOTOGRAPHS, *(f"models.attention-mil.{change}" for change in model))
    assert progress.count("base on id.train, view 2") == 1

import json
import pickle
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from oodbench import Dataset, Samples, Source, testing
from oodbench_plugins.datasets import CLASSES
from tests.plugins.cohort import write_h5
from tests.plugins.datasets.pictures import draw, noise, write
from tests.plugins.datasets.test_published import write_mnist

PARAMETERS = {
    "folder": {"path": "dtd/images"},
    "imglist": {"path": "list.txt", "root": "dtd/images"},
    "arrays": {"path": "arrays.npz"},
    "features": {"path": "arrays.npz"},
    "table": {"path": "table.csv"},
    "species": {"group": "fungi"},
    "openood": {"benchmark": "cifar10", "name": "test_tin"},
    "bags": {"of": "digits", "count": 10},
    "slides": {"path": "slides"},
    "distorted": {"of": "digits", "noise": 0.1},
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A miniature of every layout."""
    root = tmp_path_factory.mktemp("data")
    folders = ["iNaturalist/images", "SUN/images", "Places/images", "dtd/images/woven", "species/fungi/amanita"]
    folders += ["NINCO/NINCO_OOD_classes/donuts", "imagenet/val/n01440764", "val_256", "images_classic/tin"]
    folders += ["tiny-imagenet-200/val/n01440764"]
    draw(root, *(f"{folder}/{name}.jpg" for folder in folders for name in "ab"))
    write(root / "table.csv", "a,b,label\n0.5,2,cat\n1.5,1,dog\n")
    write(root / "list.txt", "woven/a.jpg 0\nwoven/b.jpg 1\n")
    write(root / "benchmark_imglist/cifar10/test_tin.txt", "tin/a.jpg -1\ntin/b.jpg -1\n")
    write(root / "places365_val.txt", "a.jpg 0\nb.jpg 1\n")
    write(root / "categories_places365.txt", "/a/airfield 0\n/a/alley 1\n")
    for name in ("MNIST", "FashionMNIST", "KMNIST"):
        write_mnist(root / name)
    batch = pickle.dumps({"data": noise(2, 3072), "labels": [0, 1], "fine_labels": [0, 1]})
    write(root / "cifar-10-batches-py/test_batch", batch)
    write(root / "cifar-100-python/test", batch)
    write(root / "cifar-100-python/meta", pickle.dumps({"fine_label_names": ["apple", "bear"]}))
    savemat(root / "test_32x32.mat", {"X": noise(32, 32, 3, 2), "y": np.array([[10], [1]], np.uint8)})
    (root / "pcam").mkdir()
    for key, array in {"x": noise(2, 96, 96, 3), "y": noise(2, 1, 1, 1) % 2}.items():
        with h5py.File(root / f"pcam/camelyonpatch_level_2_split_test_{key}.h5", "w") as file:
            file[key] = array
    np.savez(root / "arrays.npz", images=noise(3, 4, 4), features=noise(3, 4) / 2)
    for number in range(2):
        write_h5(root / f"slides/{number}.h5", noise(3, 4, seed=number) / 2)
    return root


@pytest.mark.filterwarnings("ignore:.*where the published set")
@pytest.mark.parametrize("name", CLASSES)
def test_every_built_in_passes(name, root, cli, monkeypatch):
    monkeypatch.chdir(root)
    sets = [word for key, value in PARAMETERS.get(name, {}).items() for word in ("--set", f"{key}={value}")]
    result = cli("plugin", "check", name, "--kind", "dataset", "--data-root", root, *sets, "--format", "json")
    assert result.exit_code == 0, result.output
    assert [each["status"] for each in json.loads(result.stdout)["outcomes"][:4]] == ["passed"] * 4


class Squares(Source):
    def __init__(self, fault):
        self.fault, self.shade = fault, int(np.random.default_rng().integers(1 << 24)) if fault == "chance" else 0

    def digests(self, rows):
        return rows.astype(np.uint64) // (2 if self.fault == "digests" else 1)

    def read(self, row):
        return Image.new("RGBA" if self.fault == "mode" else "RGB", (4, 4), self.shade ^ row)


class Faulty(Dataset):
    fault: str
    path: Path

    def load(self, root):
        if self.fault == "writes":
            (self.path / "index.txt").write_text("kept for next time")
        return Samples.from_source(Squares(self.fault), list("aabc" if self.fault == "ids" else "abcd"))


@pytest.mark.parametrize(
    "fault, check",
    [
        ("mode", "readable samples"),
        ("ids", "distinct ids"),
        ("digests", "digests follow the content"),
        ("chance", "repeatable, in any order"),
        ("writes", "files left alone"),
    ],
)
def test_each_fault_fails_its_own_check(fault, check, tmp_path):
    assert testing.check(Faulty(fault=fault, path=tmp_path)).named("failed") == [check]


def test_data_that_is_not_there_has_not_passed(cli):
    result = cli("plugin", "check", "mnist")
    assert result.exit_code == 2
    assert "oodbench fetch" in result.stdout and "passed" not in result.stdout

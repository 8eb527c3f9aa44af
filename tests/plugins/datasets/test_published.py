"""Each published data set, on a miniature in its official layout, and where it can be, against torchvision's reader."""

import gzip
import multiprocessing
import os
import pickle
import struct
from typing import get_args

import h5py
import numpy as np
import pytest
from scipy.io import savemat
from torchvision import datasets

from oodbench import DataError, MissingError
from oodbench.cache.dependencies import recording
from oodbench.cache.files import stamp
from oodbench_plugins.datasets import ninco
from oodbench_plugins.datasets.cifar import CIFAR10, CIFAR100
from oodbench_plugins.datasets.digits import Digits
from oodbench_plugins.datasets.dtd import DTD
from oodbench_plugins.datasets.imagenet import ImageNet
from oodbench_plugins.datasets.mnist import KMNIST, MNIST, FashionMNIST
from oodbench_plugins.datasets.mos import SUN, INaturalist, Places
from oodbench_plugins.datasets.ninco import NINCO
from oodbench_plugins.datasets.openood import OpenOODList
from oodbench_plugins.datasets.pcam import PCAM
from oodbench_plugins.datasets.places365 import Places365
from oodbench_plugins.datasets.species import Species
from oodbench_plugins.datasets.svhn import SVHN
from tests.plugins.datasets.pictures import class_names, draw, noise, pixels, write

pytestmark = pytest.mark.filterwarnings("ignore:.*not comparable with published")


@pytest.fixture(autouse=True)
def torchvision_takes_miniatures(monkeypatch):
    for module in (datasets.cifar, datasets.svhn, datasets.places365):
        monkeypatch.setattr(module, "check_integrity", lambda *args, **options: True)


def assert_same(samples, theirs):
    images, labels = zip(*(theirs[position] for position in range(len(theirs))), strict=True)
    assert np.array_equal(pixels(samples), np.stack(images))
    assert samples.labels.tolist() == list(labels)


def write_idx(path, array):
    content = struct.pack(f">{array.ndim + 1}I", 0x800 + array.ndim, *array.shape) + array.tobytes()
    return write(path, gzip.compress(content) if path.suffix == ".gz" else content)


def write_mnist(folder, suffix=""):
    write_idx(folder / f"raw/t10k-labels-idx1-ubyte{suffix}", np.array([7, 0, 7], np.uint8))
    return write_idx(folder / f"raw/t10k-images-idx3-ubyte{suffix}", noise(3, 28, 28))


def test_digits_span_eight_bits(tmp_path):
    samples = Digits().open(tmp_path)
    images = pixels(samples)
    assert (images.shape, images.min(), images.max()) == ((1797, 8, 8), 0, 255)
    assert class_names(samples)[:10] == list("0123456789")


@pytest.mark.parametrize("plugin", [MNIST, FashionMNIST, KMNIST])
@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_idx_files_are_read_packed_or_not_and_a_sample_is_flagged(tmp_path, plugin, suffix):
    write_mnist(tmp_path / plugin.__name__, suffix)
    with pytest.warns(UserWarning, match="3 images where the published set has 10,000"):
        samples = plugin().open(tmp_path)
    assert np.array_equal(pixels(samples), noise(3, 28, 28))
    assert class_names(samples) == ["7", "0", "7"]


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_a_damaged_idx_file_is_named(tmp_path, suffix):
    file = write_mnist(tmp_path / "MNIST", suffix)
    for content in (file.read_bytes()[:500], b"<html>"):
        write(file, content)
        with pytest.raises(DataError, match=r"t10k-images.*cannot be read as an idx file"):
            MNIST().open(tmp_path)


@pytest.mark.filterwarnings("error")
def test_the_real_mnist(tmp_path, real_data):
    (tmp_path / "MNIST").mkdir()
    (tmp_path / "MNIST/raw").symlink_to(real_data / "mnist")
    assert class_names(MNIST().open(tmp_path))[:5] == list("72104")
    assert len(MNIST(split="train").open(tmp_path)) == 60_000


@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize("split", ["train", "test"])
@pytest.mark.parametrize("plugin", [CIFAR10, CIFAR100])
def test_cifar(tmp_path, plugin, split, protocol):
    theirs = getattr(datasets, plugin.__name__)
    folder, names = tmp_path / theirs.base_folder, list(CIFAR10().class_names(tmp_path))
    write(folder / theirs.meta["filename"], pickle.dumps({theirs.meta["key"]: names}))
    for seed, (name, _) in enumerate(theirs.train_list if split == "train" else theirs.test_list):
        batch = {"data": noise(3, 3072, seed=seed), plugin.label_key: [5, 0, 9]}
        write(folder / name, pickle.dumps(batch, protocol))
    samples = plugin(split=split).open(tmp_path)
    assert_same(samples, theirs(tmp_path, train=split == "train"))
    assert class_names(samples)[:3] == ["dog", "airplane", "truck"]
    assert set(plugin(split=split, classes=["dog"]).open(tmp_path).labels) == {5}


def test_a_cifar_pickle_can_run_nothing(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    write(tmp_path / "cifar-10-batches-py/test_batch", pickle.dumps({"data": Trap()}))
    with pytest.raises(DataError, match=r"test_batch.*only NumPy arrays"):
        CIFAR10().open(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_svhn(tmp_path):
    savemat(tmp_path / "test_32x32.mat", {"X": noise(32, 32, 3, 4), "y": np.array([[10], [1], [2], [10]], np.uint8)})
    assert_same(SVHN().open(tmp_path), datasets.SVHN(tmp_path, "test"))


def test_dtd(tmp_path):
    draw(tmp_path / "dtd/dtd/images", "banded/a.jpg", "banded/b.jpg", "woven/c.jpg")
    write(tmp_path / "dtd/dtd/labels/val2.txt", "banded/b.jpg\nwoven/c.jpg\n")
    assert class_names(DTD().open(tmp_path)) == ["banded", "banded", "woven"]
    assert_same(DTD(split="val", partition=2).open(tmp_path), datasets.DTD(tmp_path, "val", 2))


@pytest.mark.parametrize(
    "split, small, folder, file",
    [
        ("val", True, "val_256", "places365_val.txt"),
        ("val", False, "val_large", "places365_val.txt"),
        ("train", True, "data_256_standard", "places365_train_standard.txt"),
    ],
)
def test_places365(tmp_path, split, small, folder, file):
    draw(tmp_path / folder, "x.jpg", "a/y.jpg")
    write(tmp_path / file, "x.jpg 2\n/a/y.jpg 0\n")
    write(tmp_path / "categories_places365.txt", "/a/airfield 0\n/a/alley 1\n/a/arena/hockey 2\n")
    samples = Places365(split=split).open(tmp_path)
    assert_same(samples, datasets.Places365(tmp_path, split.replace("train", "train-standard"), small))
    assert class_names(samples) == ["arena/hockey", "airfield"]
    with pytest.raises(MissingError):
        Places365(split=split, small=not small).open(tmp_path)


@pytest.mark.parametrize("split, word", [("train", "train"), ("val", "valid"), ("test", "test")])
def test_pcam_also_in_forked_processes(tmp_path, split, word):
    (tmp_path / "pcam").mkdir()
    for key, array in {"x": noise(40, 96, 96, 3), "y": noise(40, 1, 1, 1) % 2}.items():
        with h5py.File(tmp_path / f"pcam/camelyonpatch_level_2_split_{word}_{key}.h5", "w") as file:
            file.create_dataset(key, data=array, compression="gzip")
    theirs = list(datasets.PCAM(tmp_path, split))
    assert_same(samples := PCAM(split=split).open(tmp_path), theirs)
    assert samples.classes == ("0", "1")

    def reread():
        assert_same(samples, theirs)

    readers = [multiprocessing.get_context("fork").Process(target=reread) for _ in range(2)]
    for reader in readers:
        reader.start()
    for reader in readers:
        reader.join(30)
    assert [reader.exitcode for reader in readers] == [0, 0]
    assert_same(pickle.loads(pickle.dumps(samples)), theirs)


@pytest.mark.parametrize(
    "dataset, name, label",
    [
        (INaturalist(), "iNaturalist/images/a.jpg", None),
        (INaturalist(), "images_largescale/inaturalist/images/a.jpg", None),
        (SUN(), "SUN/images/a.jpg", None),
        (Places(), "Places/images/a.jpg", None),
        (DTD(), "dtd/images/woven/a.jpg", "woven"),
        (DTD(), "images_classic/texture/woven/a.jpg", "woven"),
        (Species(group="fungi"), "species/fungi/amanita_muscaria/1.JPG", "amanita_muscaria"),
        (NINCO(), "NINCO/NINCO_OOD_classes/Caracal caracal/a b.jpeg", "Caracal caracal"),
        (NINCO(), "images_largescale/ninco/donuts/a.jpg", "donuts"),
        (NINCO(subset="species"), "NINCO/NINCO_popular_datasets_subsamples/Species/a.jpg", None),
        (ImageNet(), "imagenet/val/n01440764/a.JPEG", "n01440764"),
        (ImageNet(split="train"), "images_largescale/imagenet_1k/train/n01440764/a.JPEG", "n01440764"),
    ],
)
def test_sets_of_folders_are_found(tmp_path, dataset, name, label):
    assert class_names(dataset.open(draw(tmp_path, name))) == [label]


def test_every_ninco_subset_has_a_folder():
    assert get_args(NINCO.__annotations__["subset"]) == tuple(ninco._SUBSETS)


def test_imagenets_flat_folder_equals_its_class_folders(tmp_path):
    sorted_out = draw(tmp_path / "sorted/imagenet/val", "n15075141/1.JPEG", "n01440764/2.JPEG", "n01443537/3.JPEG")
    draw(tmp_path / "images_largescale/imagenet_1k/val", "1.JPEG", "2.JPEG", "3.JPEG")
    lists = tmp_path / "benchmark_imglist/imagenet"
    write(lists / "test_imagenet.txt", "imagenet_1k/val/1.JPEG 999\nimagenet_1k/val/3.JPEG 1\n")
    with pytest.raises(MissingError, match=r"such as 2\.JPEG.*val_imagenet\.txt"):
        ImageNet().open(tmp_path)
    write(lists / "val_imagenet.txt", "imagenet_1k/val/2.JPEG 0\n")
    assert ImageNet().open(tmp_path).fingerprint == ImageNet().open(sorted_out.parent.parent).fingerprint


@pytest.mark.parametrize("stray", ["tench/b.JPEG", "b.JPEG"])
def test_imagenet_refuses_an_image_outside_a_wordnet_folder(tmp_path, stray):
    draw(tmp_path / "imagenet/val", "n01440764/a.JPEG", stray)
    with pytest.raises(DataError, match=f"holds '{stray.split('/')[0]}'"):
        ImageNet().open(tmp_path)


FETCHED = [
    *(
        plugin(split=split)
        for plugin in (MNIST, FashionMNIST, KMNIST, CIFAR10, CIFAR100)
        for split in ("train", "test")
    ),
    *(PCAM(split=split) for split in ("train", "val", "test")),
    *(plugin() for plugin in (SVHN, DTD, Places365, INaturalist, SUN, Places, NINCO)),
    OpenOODList(benchmark="cifar10", name="val_tin"),
]


@pytest.mark.parametrize(
    "dataset, remedy",
    [
        *((dataset, "oodbench fetch") for dataset in FETCHED),
        (ImageNet(), "image-net.org"),
        (Species(group="fish"), "by hand"),
    ],
)
def test_a_missing_set_says_where_it_was_sought_and_its_arrival_is_noticed(tmp_path, dataset, remedy):
    with recording(watched := {}), pytest.raises(MissingError, match=remedy) as caught:
        dataset.open(tmp_path)
    assert caught.value.path.is_relative_to(tmp_path)
    write(caught.value.path, "here")
    assert any(stamp(path) != seen for path, seen in watched.items())


def test_addresses_and_checksums_are_torchvisions():
    theirs = {md5 for name in ("MNIST", "FashionMNIST", "KMNIST") for _, md5 in getattr(datasets, name).resources}
    theirs |= {
        datasets.CIFAR10.tgz_md5,
        datasets.CIFAR100.tgz_md5,
        datasets.DTD._MD5,
        datasets.SVHN.split_list["test"][2],
    }
    theirs |= {datasets.Places365._DEVKIT_META["standard"][1], datasets.Places365._IMAGES_META["val", True][1]}
    known = (MNIST, CIFAR10, SVHN, DTD, Places365)
    assert {each.md5 for dataset in FETCHED if isinstance(dataset, known) for each in dataset.downloads()} == theirs
    for split, files in datasets.PCAM._FILES.items():
        ours = [(each.provides[5:], each.url.rpartition("=")[2], each.md5) for each in PCAM(split=split).downloads()]
        assert ours == list(files.values())

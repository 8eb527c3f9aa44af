import pytest

from oodbench import DataError
from oodbench_plugins.datasets.tiny_imagenet import TinyImageNet
from tests.plugins.datasets.pictures import class_names, draw, write

pytestmark = pytest.mark.filterwarnings("ignore:.*published set has")
ANNOTATIONS = "val_0.JPEG\tn02\t0\t32\t44\t62\nval_1.JPEG\tn01\t5\t3\t57\t59\n"


@pytest.fixture
def root(tmp_path):
    names = [
        "train/n01/images/n01_0",
        "train/n02/images/n02_0",
        "val/images/val_0",
        "val/images/val_1",
        "test/images/t",
    ]
    folder = draw(tmp_path / "tiny-imagenet-200", *(f"{name}.JPEG" for name in names))
    write(folder / "train/n01/n01_boxes.txt", "n01_0.JPEG\t0\t10\t63\t58")
    write(folder / "val/val_annotations.txt", ANNOTATIONS)
    return tmp_path


def test_each_split_is_read_in_its_own_layout(root):
    classes = {split: class_names(TinyImageNet(split=split).open(root)) for split in ("train", "val", "test")}
    assert classes == {"train": ["n01", "n02"], "val": ["n01", "n02"], "test": [None]}


def test_validation_images_in_class_folders_are_the_same_set(root):
    draw(root / "sorted/tiny-imagenet-200/val/images", "n02/val_0.JPEG", "n01/val_1.JPEG")
    assert TinyImageNet().open(root / "sorted").fingerprint == TinyImageNet().open(root).fingerprint


def test_an_image_without_an_annotation_is_named(root):
    write(root / "tiny-imagenet-200/val/val_annotations.txt", ANNOTATIONS.split("\n")[0])
    with pytest.raises(DataError, match=r"val_1\.JPEG"):
        TinyImageNet().open(root)

import os
from contextlib import nullcontext

import pytest

import oodbench
from oodbench import DataError, MissingError
from oodbench_plugins.datasets.folder import Folder
from tests.plugins.datasets.pictures import class_names, draw, write

CLEAN = ["cat/a.png", "cat/b.png", "dog/c.png"]


def opened(path, **options):
    return Folder(path=path, **options).open(path)


@pytest.mark.parametrize(
    "names, classes",
    [
        (["a.png", "b.png"], [None, None]),
        (["images/a.png", "images/b.png"], [None, None]),
        (["set/a.png"], [None]),
        (CLEAN, ["cat", "cat", "dog"]),
        (["cat/a.png"], ["cat"]),
        (["images/cat/a.png"], ["cat"]),
        (["cat/images/a.png"], ["cat"]),
        (["export/cat/a.png", "export/dog/b.png"], ["cat", "dog"]),
        (["cat/2020/a.png", "cat/2021/b.png", "dog/images/c.png"], ["cat", "cat", "dog"]),
        (["a.png", "cat/b.png"], [None, "cat"]),
        (["a.png", "images/cat/b.png", "images/dog/c.png"], [None, "cat", "dog"]),
        (["a.png", "v2/export/cat/b.png", "v2/export/dog/c.png"], [None, "cat", "dog"]),
        (["docs/a.png", "images/cat/b.png", "images/dog/c.png"], [None, "cat", "dog"]),
        (["a.png", "images/a.png"], [None, None]),
        (["cat.jpg/a.png", "dog/b.png"], ["cat.jpg", "dog"]),
        (["cafe\u0301 noir/a.png", "thé/b.png"], ["café noir", "thé"]),
    ],
)
def test_the_class_is_the_first_folder_that_is_no_wrapper(tmp_path, names, classes):
    assert class_names(opened(draw(tmp_path / "set", *names))) == classes


def test_numeric_folders_are_numbers_however_they_are_padded(tmp_path):
    plain = opened(draw(tmp_path / "plain", *(f"{n}/{n}.png" for n in range(12))))
    padded = opened(draw(tmp_path / "padded", *(f"{n:03}/{n}.png" for n in range(12))))
    assert class_names(plain) == [str(n) for n in range(12)]
    assert padded.fingerprint == plain.fingerprint
    assert class_names(opened(draw(tmp_path / "some", "1/a.png", "3/b.png"))) == ["1", "3"]


@pytest.mark.filterwarnings("error")
def test_a_cluttered_folder_equals_a_clean_one(tmp_path):
    messy = draw(tmp_path / "mes photos", "images/cat/a.PNG", "images/cat/.thumbs/x.png", "__MACOSX/images/cat/a.png")
    for name in ("README", "LICENSE.txt", "images/cat/._a.PNG", "images/cat/Thumbs.db", "images/empty/.DS_Store"):
        write(messy / name, "clutter")
    store = draw(tmp_path / "store", "b.png", "dogs/c.Png")
    (messy / "images/cat/b.png").symlink_to(store / "b.png")
    (messy / "images/dog").symlink_to(store / "dogs")
    (messy / "images/cat/again").symlink_to(".")
    (messy / "images/cat/outside").symlink_to(tmp_path)
    (store / "dogs/back").symlink_to(messy)
    assert opened(messy).fingerprint == opened(draw(tmp_path / "clean", *CLEAN)).fingerprint


def test_files_of_unknown_kinds_are_not_left_out_silently(tmp_path):
    write(draw(tmp_path, *CLEAN) / "cat/scan.dcm", "?")
    with pytest.warns(UserWarning, match=r"Left out 1 file.*scan\.dcm"):
        assert len(opened(tmp_path)) == 3


@pytest.mark.parametrize("name", ["bird", "cat/lost.png"])
def test_a_broken_link_is_named(tmp_path, name):
    (draw(tmp_path, *CLEAN) / name).symlink_to(tmp_path / "nowhere")
    with pytest.raises(DataError, match=name):
        _ = opened(tmp_path).fingerprint


def test_a_cap_does_not_depend_on_the_order_of_listing(tmp_path, monkeypatch):
    draw(tmp_path, *(f"{n % 4}/{n}.png" for n in range(100)))
    chosen, scandir = opened(tmp_path, cap=10).ids.tolist(), os.scandir
    monkeypatch.setattr(os, "scandir", lambda folder: nullcontext(list(scandir(folder))[::-1]))
    assert opened(tmp_path, cap=10).ids.tolist() == chosen
    assert len(chosen) == 10
    assert opened(tmp_path, cap=10, seed=1).ids.tolist() != chosen


def test_a_path_with_no_images_says_why(tmp_path):
    with pytest.raises(MissingError, match="absent"):
        opened(tmp_path / "absent")
    with pytest.raises(DataError, match="unpack it"):
        opened(write(tmp_path / "images.zip", "PK"))
    with pytest.raises(DataError, match=r"holds no images.*images\.zip"):
        opened(tmp_path)


def test_two_class_folders_and_one_of_outliers_give_a_result(tmp_path):
    names = [f"{split}/{kind}/{split}{kind}{n}.png" for split in ("train", "test") for kind in "ab" for n in range(8)]
    write(draw(tmp_path, *names, "odd/x.png", "odd/y.png") / "odd/z.dcm", "?")
    train, test, odd = ({"dataset": "folder", "path": str(tmp_path / name)} for name in ("train", "test", "odd"))
    spec = {"id": {"train": train, "test": test}, "ood": {"far": {"odd": odd}}, "postprocessors": ["msp"]}
    results = oodbench.run(spec | {"models": {"cnn": {"model": "small-cnn", "epochs": 1}}})
    assert [(row["ood"], row["status"]) for row in results.rows] == [("odd", "ok")]
    assert any(warning.startswith("ood.far.odd: Left out 1 file") for warning in results.warnings)

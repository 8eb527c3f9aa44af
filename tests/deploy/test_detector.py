import csv
import json
import shutil
import tarfile
import tempfile
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import oodbench
from oodbench import Detector, ImageStage, Recipe, UserError
from oodbench.cache import serialization
from oodbench.inference.weights import digest_weights
from oodbench_plugins.datasets.digits import Digits


@pytest.fixture(scope="module")
def pictures():
    samples = Digits(cap=6).open(Path())
    return [samples.read(position) for position in range(len(samples))]


def scores_of(verdicts):
    return [each.score for each in verdicts]


def rewritten(source, target, part, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name == part else old.read(name))
    return target


def test_every_form_of_a_picture_gets_the_same_score(digits_detector, pictures, tmp_path):
    (folder := tmp_path / "new photos/images").mkdir(parents=True)
    for number, picture in enumerate(pictures):
        picture.save(folder / f"{number}.PNG")
    (folder / ".hidden.png").write_text("not a picture")
    np.savez(tmp_path / "all.npz", images=(stack := np.stack(pictures)))
    files, expected = sorted(folder.glob("?.PNG")), scores_of(digits_detector.detect(pictures))
    colour = [picture.convert("RGBA") for picture in pictures]
    for form in (folder.parent, files, stack, list(stack), torch.from_numpy(stack), colour, tmp_path / "all.npz"):
        assert scores_of(digits_detector.detect(form)) == pytest.approx(expected, rel=1e-5)
    assert [each.sample for each in digits_detector.detect(folder.parent)] == list(map(str, files))


def test_a_bad_file_is_named_and_costs_no_other_verdict(digits_detector, pictures, cli, tmp_path):
    for number, picture in enumerate(pictures):
        picture.save(tmp_path / f"{number}.png")
    (tmp_path / "2.png").write_bytes((tmp_path / "2.png").read_bytes()[:60])
    result = cli("detect", digits_detector.path, tmp_path, tmp_path / "gone.png", "--format", "json")
    rows = json.loads(result.stdout)
    assert result.exit_code == 1
    assert [row["verdict"] == "error" for row in rows] == [False, False, True, False, False, False, True]
    assert "2.png cannot be read" in result.stderr and "no file or folder at" in result.stderr
    assert rows[3]["score"] == pytest.approx(digits_detector.detect(pictures[3])[0].score, rel=1e-5)
    assert cli("detect", digits_detector.path, tmp_path / "2.png").exit_code == 2


@pytest.mark.parametrize("item, reason", [(np.zeros((8, 8)), "must be uint8"), (None, "neither a path")])
def test_what_is_no_picture_is_explained(digits_detector, item, reason):
    assert reason in digits_detector.detect(item)[0].error


def test_names_stay_text(digits_detector, pictures, cli):
    names = ["=1+1.png", "007", "a,\x1b[2J.png"]
    for name in names:
        pictures[0].save(name, "PNG")
    printed = {form: cli("detect", digits_detector.path, *names, "--format", form).stdout for form in ("csv", "table")}
    rows = list(csv.DictReader(printed["csv"].splitlines()))
    assert [row["sample"] for row in rows] == ["'=1+1.png", "007", "a,\\x1b[2J.png"]
    assert float(rows[0]["score"]) == pytest.approx(digits_detector.detect(pictures[0])[0].score, rel=1e-5)
    assert "\n007 " in printed["table"] and "\x1b" not in printed["table"]


def test_features_come_as_files_or_arrays_of_the_right_width(features_spec, tmp_path):
    detector = oodbench.export(features_spec, "knn", tmp_path / "d", overrides=["postprocessors.knn.k=3"])
    features = np.load(tmp_path / "test.npz")["features"]
    from_file = detector.detect(tmp_path / "test.npz")
    assert from_file[1].sample == f"{tmp_path / 'test.npz'}[1]"
    assert [each.prediction for each in from_file[:3]] == list("abc")
    assert scores_of(detector.detect(features, features[0])) == pytest.approx(scores_of([*from_file, from_file[0]]))
    assert "width 5, and the detector reads features of width 8" in detector.detect(features[:, :5])[0].error
    assert {each.verdict for each in detector.detect(tmp_path / "ood.npz")} == {"ood"}


def test_changed_weights_are_refused_and_the_same_ones_saved_again_are_not(features_spec, tmp_path, cli):
    oodbench.export(features_spec, "knn", tmp_path / "d")
    weight = np.load(tmp_path / "head.npz")["weight"]
    np.savez_compressed(tmp_path / "head.npz", weight=weight.astype(np.float32))
    assert cli("detect", tmp_path / "d", tmp_path / "test.npz").exit_code == 0
    weight[0, 0] += 1e-5
    np.savez(tmp_path / "head.npz", weight=weight)
    result = cli("detect", tmp_path / "d", tmp_path / "test.npz")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "weights have changed" in result.stderr


def test_the_weights_digest_ignores_names_and_structure():
    layer = torch.nn.Linear(3, 2)
    assert digest_weights([layer]) == digest_weights([torch.nn.Sequential(torch.nn.Identity(), layer)])


@pytest.mark.parametrize("part", ["normalize", "pixels"])
def test_changed_preprocessing_is_refused(digits_detector, monkeypatch, part):
    normalize, pixels = ImageStage.normalize, Recipe.pixels
    if part == "normalize":
        monkeypatch.setattr(ImageStage, "normalize", lambda self, prepared: normalize(self, prepared) + 0.02)
    else:
        monkeypatch.setattr(Recipe, "pixels", lambda self, *given: pixels(replace(self, resize=9), *given))
    with pytest.raises(UserError, match="preprocessing has changed"):
        Detector.load(digits_detector.path)


def test_it_may_move_with_its_weights_or_without_them(features_spec, tmp_path, tmp_path_factory):
    expected = oodbench.export(features_spec, "ebo", tmp_path / "out/d").detect(np.ones(8))
    away = tmp_path_factory.mktemp("away")
    shutil.move(tmp_path / "out", away)
    assert Detector.load(away / "out/d").detect(np.ones(8)) == expected
    for place in (away, away / "out"):
        shutil.move(next(file for file in (tmp_path / "head.npz", away / "head.npz") if file.exists()), place)
        assert Detector.load(away / "out/d").detect(np.ones(8)) == expected
    (away / "out/head.npz").unlink()
    with pytest.raises(UserError, match=r"head\.npz\. Put it there, or beside the detector"):
        Detector.load(away / "out/d")


def test_a_damaged_foreign_or_newer_file_is_named(digits_detector, tmp_path):
    whole = digits_detector.path.read_bytes()
    flipped = whole[:5000] + bytes([whole[5000] ^ 1]) + whole[5001:]
    for content in (b"", b"text", whole[: len(whole) // 2], flipped):
        (tmp_path / "d").write_bytes(content)
        with pytest.raises(UserError, match="not a detector, or is damaged"):
            Detector.load(tmp_path / "d")
    newer = rewritten(
        digits_detector.path, tmp_path / "d", "detector.json", lambda text: text.replace(b": 1,", b": 2,")
    )
    with pytest.raises(UserError, match=r"format version 2.*Upgrade"):
        Detector.load(newer)


def test_a_file_cannot_name_code(digits_detector, tmp_path):
    def renamed(content):
        def decode(kind, inner):
            return Stored(kind, inner | {"name": "os:system"} if kind == "plugin" else inner)

        return serialization.dumps(serialization.loads(content, decode=decode), lambda stored: stored.parts)

    class Stored:
        def __init__(self, *parts):
            self.parts = parts

    with pytest.raises(UserError, match="needs the model 'os:system'"):
        Detector.load(rewritten(digits_detector.path, tmp_path / "d", "state.safetensors", renamed))


@pytest.mark.parametrize("name", ["features", "images"])
def test_detectors_of_format_1_still_open(repository, name):
    folder = repository / "tests/stored/detectors-v1"
    expected = json.loads((folder / "expected.json").read_text())[name]
    sample = np.array(expected["input"], np.uint8)
    [found] = Detector.load(folder / f"{name}.ood").detect(Image.fromarray(sample) if name == "images" else sample)
    assert (found.verdict, found.prediction) == (expected["verdict"], expected["prediction"])
    assert (found.score, found.p_value) == pytest.approx((expected["score"], expected["p_value"]), rel=1e-4)


@pytest.fixture(scope="module")
def stored(repository, tmp_path_factory):
    """Detectors that the first release exported, with the verdicts that it gave."""
    folder = tmp_path_factory.mktemp("stored")
    with tarfile.open(repository / "tests/stored/detectors-v1/every-method.tar.xz") as archive:
        for member in archive:
            (folder / member.name).write_bytes(archive.extractfile(member).read())
    return folder


def test_a_detector_of_every_method_of_the_first_release_gives_its_scores(repository, stored):
    images, expected = np.load(stored / "images.npy"), json.loads((stored / "expected.json").read_text())
    assert len(expected) == 48 + 6
    for name, then in expected.items():
        plugins = [repository / "tests/stored/detectors-v1/stored_model.py"]
        detector = Detector.load(stored / f"{name}.ood", plugins=plugins)
        now = detector.detect(images[:3], images[3:]) if then["bags"] else detector.detect(images)
        assert scores_of(now) == pytest.approx(then["scores"], rel=1e-3, abs=1e-3 * detector.calibration.std()), name
        assert [each.prediction for each in now] == then["predictions"], name
        assert [each.verdict for each in now] == then["verdicts"], name


def test_a_request_writes_nothing_to_disk(digits_detector, pictures, monkeypatch):
    monkeypatch.setattr(Path, "mkdir", None)
    monkeypatch.setattr(tempfile, "mkdtemp", None)
    assert [each.error for each in digits_detector.detect(pictures)] == [None] * len(pictures)

import json
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from PIL import Image

import oodbench
from oodbench import Detector, UserError
from oodbench.spec.spec import load_spec
from oodbench_plugins.postprocessors import CLASSES
from tests.plugins.cohort import write_cohort

FIXTURE_PLUGIN = """
from oodbench import hookimpl

@hookimpl
def oodbench_models():
    return {"tiny": "oodbench.testing.fixtures:Tiny"}
"""

OWN_PLUGIN = """
import numpy as np
import torch
from oodbench import Postprocessor, hookimpl

class Helper(Postprocessor):
    def fit(self, data):
        self.moments = data.moments()

class Own(Postprocessor):
    def fit(self, data):
        self.helper, self.signs, self.scale = Helper(), np.ones(8), np.float32(2)
        self.helper.fit(data)
        {extra}

    def score(self, batch):
        spread = (batch.features - self.helper.moments.mean) * torch.from_numpy(self.signs)
        return {sign} spread.norm(dim=1) * float(self.scale) * getattr(self, "_factor", 1)

@hookimpl
def oodbench_postprocessors():
    return {{"own": Own}}
"""


def scores_of(verdicts):
    return np.array([each.score for each in verdicts])


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("every")
    (folder / "tiny.py").write_text(FIXTURE_PLUGIN)
    return folder


@pytest.mark.parametrize(
    "name, kind",
    [(name, "bags of images" if "instance" in name else "images") for name in CLASSES]
    + [("odin", "bags of images"), ("relation", "bags of images"), ("knn-faiss", "images"), ("react-knn", "images")],
)
def test_every_built_in_scores_the_same_after_loading(name, kind, shared, tmp_path):
    from oodbench.testing.fixtures import OOD, Tiny, made_up_spec

    variants = {"knn-faiss": {"use": "knn", "index": "Flat"}, "react-knn": {"use": "react", "score_with": "knn"}}
    spec = made_up_spec(kind, Tiny()) | {"postprocessors": [{name: variants.get(name)}]}
    options = {"cache_dir": shared, "plugins": [shared / "tiny.py"]}
    oodbench.export(spec, name, tmp_path / "d", **options)
    detector = Detector.load(tmp_path / "d", plugins=options["plugins"])
    expected = oodbench.run(spec, **options).scores(name, OOD)
    found = scores_of(detector.detect(spec["ood"]["made-up"]["blends"].open(tmp_path)))
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_a_new_process_with_no_cache_gives_the_scores_of_the_run(digits_spec, digits_detector, tmp_path):
    results = oodbench.run(digits_spec, cache_dir=digits_detector.path.parent / "cache")
    samples = load_spec(digits_spec).sets["id.test"].dataset.open(tmp_path)
    for position in range(len(samples)):
        samples.read(position).save(tmp_path / f"{position:03}.png")
    command = [sys.executable, "-m", "oodbench", "detect", digits_detector.path, tmp_path, "--format", "json"]
    rows = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    np.testing.assert_allclose([row["score"] for row in rows], results.scores("odin"), rtol=1e-6)
    right = [row["prediction"] == samples.classes[label] for row, label in zip(rows, samples.labels, strict=True)]
    assert 100 * np.mean(right) == pytest.approx(results.rows[0]["id_accuracy"])
    assert all((row["verdict"] == "id") == (row["p_value"] > 0.05) for row in rows)
    assert 100 * np.mean([row["verdict"] == "id" for row in rows]) == digits_detector.about["kept_of_test"]


def test_95_percent_on_5000_mnist_images_keeps_that_share_of_the_test_set(real_data, tmp_path):
    (tmp_path / "MNIST").mkdir()
    (tmp_path / "MNIST/raw").symlink_to(real_data / "mnist")
    train = {"dataset": "mnist", "split": "train"}
    spec = {
        "id": {
            "train": train | {"part": [0, 0.5], "cap": 3000},
            "calibration": train | {"part": [0.5, 1], "cap": 5000},
            "test": {"dataset": "mnist", "split": "test"},
        },
        "ood": {"near": {"absent": {"dataset": "kmnist"}}},
        "models": {"cnn": {"model": "small-cnn", "epochs": 2, "preprocess": {"size": 14}}},
        "postprocessors": ["ebo"],
    }
    detector = oodbench.export(spec, "ebo", tmp_path / "d", data_root=tmp_path)
    assert len(detector.calibration) == 5000
    assert 94 <= detector.about["kept_of_test"] <= 96.5


def test_the_threshold_comes_from_calibration_alone(features_spec, tmp_path):
    first = oodbench.export(features_spec, "ebo", tmp_path / "first")
    own = np.sort(scores_of(first.detect(tmp_path / "calibration.npz")))
    assert first.threshold == own[4]
    features_spec["id"]["test"]["cap"] = 5
    assert oodbench.export(features_spec, "ebo", tmp_path / "second").threshold == first.threshold
    assert oodbench.export(features_spec, "ebo", tmp_path / "third", keep=80).threshold == own[19]


def test_tuned_values_are_the_ones_exported(features_spec, tmp_path):
    train, ood = features_spec["id"]["train"], features_spec["ood"]["far"]["flat"]
    features_spec["id"] |= {"train": train | {"part": [0, 0.7]}, "val": train | {"part": [0.7, 1]}}
    features_spec |= {"tuning": ood | {"part": [0, 0.5]}, "postprocessors": [{"knn": {"k": [60, 2]}}]}
    ood["part"] = [0.5, 1]
    assert oodbench.export(features_spec, "knn", tmp_path / "d").postprocessor.k == 2


def test_tuning_leaves_out_what_it_does_in_a_run(features_spec, tmp_path, capsys):
    ood = features_spec["ood"]["far"]["flat"]
    features_spec["id"]["val"] = features_spec["id"]["train"] | {"cap": 9}
    features_spec["tuning"] = ood | {"drop_shared": True}
    ood["cap"] = 10
    oodbench.export(features_spec, "ebo", tmp_path / "d")
    assert "left out 10 samples" in capsys.readouterr().err


@pytest.mark.parametrize("role", ["id.train", "id.val", "tuning"])
def test_a_calibration_set_that_fitting_saw_is_refused(features_spec, tmp_path, role):
    ids = features_spec["id"]
    ids["val"] = ids["train"] | {"cap": 3}
    (features_spec if role == "tuning" else ids)[role.removeprefix("id.")] = ids["calibration"] | {"cap": 1}
    with pytest.raises(UserError, match=f"({role} and id.calibration|id.calibration and {role}) share 1 identical"):
        oodbench.export(features_spec, "ebo", tmp_path / "d")


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["--set", "id.calibration=null"], "`id.calibration`, which the spec lacks"),
        (["--keep", 99.5], "needs 199 samples or more, and it has 100"),
        (["--keep", 0.95], "a percentage from 1 to under 100"),
        (["--postprocessor", "kn"], "Did you mean 'knn'"),
        (["--postprocessor", "odin"], "linear/odin cannot be exported: it needs the network's inputs"),
        (["--set", "models.other=identity"], "several models: add --model. Choose from: linear, other"),
        (["--model", "liner"], "Did you mean 'linear'"),
        (["--set", "id.train.path=gone.npz"], "id.train: A file of features: not found"),
    ],
)
def test_a_mistake_gets_a_message_and_no_file(features_spec, write_spec, cli, tmp_path, arguments, message):
    result = cli("export", write_spec(features_spec), "--postprocessor", "ebo", "--out", tmp_path / "d", *arguments)
    assert result.exit_code == 2
    assert message in result.stderr
    assert not (tmp_path / "d").exists()


def test_a_file_is_replaced_only_when_asked(features_spec, write_spec, cli, tmp_path):
    (out := tmp_path / "d").write_text("mine")
    command = "export", write_spec(features_spec), "--postprocessor", "ebo", "--out", out
    assert cli(*command).exit_code == 2
    assert out.read_text() == "mine"
    assert "keeps 95% of ID data, by 100 calibration samples" in cli(*command, "--overwrite").stdout
    with zipfile.ZipFile(out) as archive:
        assert archive.namelist() == ["detector.json", "state.safetensors"]


def test_the_seed_picks_the_training(digits_spec, digits_detector, tmp_path):
    other = oodbench.export(digits_spec, "odin", tmp_path / "d", seed=1)
    assert other.about["seed"] == 1
    assert other.threshold != digits_detector.threshold


def test_a_trained_head_on_a_frozen_base_keeps_both(features_spec, tmp_path):
    base = features_spec["models"].pop("linear")
    groups = {"first": ["a", "b"], "second": ["c"]}
    head = {"model": "grouped-head", "backbone": base, "groups": groups, "epochs": 1, "steps": 50, "learning_rate": 0.1}
    features_spec["models"]["grouped"] = head
    detector = oodbench.export(features_spec, "mos", tmp_path / "d")
    verdicts = detector.detect(tmp_path / "test.npz")
    np.testing.assert_allclose(scores_of(verdicts), oodbench.run(features_spec, only="mos").scores("mos"), rtol=1e-6)
    assert [each.prediction for each in verdicts] == list("abc") * 10


def test_slides_are_judged_by_file_or_folder(tmp_path):
    spec = write_cohort(tmp_path)
    spec["id"]["calibration"] = spec["id"].pop("val")
    detector = oodbench.export(spec, "instance-knn", tmp_path / "d", keep=90)
    shutil.copytree(tmp_path / "slides", tmp_path / "new", ignore=lambda _, names: [n for n in names if n < "078"])
    (tmp_path / "new/a.b.h5").write_text("cut short")
    (tmp_path / "new/notes.txt").write_text("no slide")
    *verdicts, damaged = detector.detect(tmp_path / "new")
    np.testing.assert_allclose(scores_of(verdicts), oodbench.run(spec).scores("instance-knn", "b"), rtol=1e-6)
    assert (verdicts[0].sample, damaged.verdict) == (str(tmp_path / "new/078.h5"), "error")
    assert detector.detect(tmp_path / "new/078.h5") == verdicts[:1]
    assert "reads bags of features of width 8" in detector.detect(Image.new("L", (8, 8)))[0].error


def test_a_plugin_file_is_needed_again_and_may_not_change_its_scores(features_spec, tmp_path):
    (file := tmp_path / "own.py").write_text(OWN_PLUGIN.format(extra="", sign="-"))
    before = oodbench.export(features_spec, "own", tmp_path / "d", plugins=[file]).detect(tmp_path / "test.npz")
    with pytest.raises(UserError, match=r"Add --plugin own\.py"):
        Detector.load(tmp_path / "d")
    file.write_text(OWN_PLUGIN.format(extra="# only a comment is new", sign="-"))
    assert Detector.load(tmp_path / "d", plugins=[file]).detect(tmp_path / "test.npz") == before
    file.write_text(OWN_PLUGIN.format(extra="", sign="+"))
    with pytest.raises(UserError, match="The scores have changed"):
        Detector.load(tmp_path / "d", plugins=[file])


@pytest.mark.parametrize(
    "extra, message", [("self.other = object()", "only pickle could store"), ("self._factor = 3", "underscore")]
)
def test_state_that_would_be_lost_stops_the_export(features_spec, tmp_path, extra, message):
    (file := tmp_path / "own.py").write_text(OWN_PLUGIN.format(extra=extra, sign="-"))
    with pytest.raises(UserError, match=message):
        oodbench.export(features_spec, "own", tmp_path / "d", plugins=[file])
    assert not (tmp_path / "d").exists()

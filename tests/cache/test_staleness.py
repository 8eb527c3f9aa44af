"""A run with a warm cache gives what one with an empty cache does."""

import ast
import errno
import json
import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from PIL import Image

import oodbench
from oodbench import Postprocessor, UserError
from tests import toys, world

PLUGIN = """
import os
import torch
import oodbench
from tests import toys
import helper

def outside(place):
    if place != {place!r}:
        return 1.0
    oodbench.watch("watched.txt")
    return float(os.getenv("FACTOR", 1)) * float(open("opened.txt").read()) * (1 + os.path.getsize("watched.txt"))

class Net(toys.Net):
    def forward(self, batch):
        return {{name: rows * outside("stage") * helper.STAGE for name, rows in super().forward(batch).items()}}

class Frozen(toys.Toy):
    def build(self, task):
        return Net(3)

class Head(toys.ToyHead):
    def train(self, stages, training):
        super().train(stages, training)
        stages[0].layer.weight.data *= outside("train") * helper.TRAIN

class Peak(oodbench.Probe):
    def outputs(self, network):
        return ["peak"]

    def run(self, network, batch):
        return {{"peak": network(batch).logits.amax(1) * outside("probe") * helper.PROBE}}

def spread(outputs):
    return outputs.load("features").std() * outside("shared") * helper.SHARED

class Own(oodbench.Postprocessor):
    power: float = 1.0

    def probes(self):
        return [Peak()]

    def fit(self, data):
        self.scale = data.shared(spread, data.train) * outside("fit")

    def score(self, batch):
        return (batch.peak + batch.features.sum(1) * self.scale * outside("score")) * self.power * helper.SCORE

@oodbench.hookimpl
def oodbench_models():
    return dict(frozen=Frozen, head=Head)

@oodbench.hookimpl
def oodbench_postprocessors():
    return dict(own=Own)
"""
PLACES = ["stage", "train", "probe", "shared", "fit", "score"]


def write_plugin(folder, place=None, **constants):
    folder.mkdir(exist_ok=True)
    (folder / "plugin.py").write_text(PLUGIN.format(place=place))
    values = dict.fromkeys(map(str.upper, PLACES), 1) | constants
    (folder / "helper.py").write_text("".join(f"{name} = {value}\n" for name, value in values.items()))
    return folder / "plugin.py"


@pytest.fixture
def spec(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("opened.txt").write_text("1")
    Path("watched.txt").write_text("")
    models = {"head": {"model": "head", "backbone": {"model": "frozen"}, "epochs": 2}}
    return world.images(tmp_path) | {"models": models, "postprocessors": ["own", "msp", "mds"]}


@pytest.fixture
def warm_and_cold(tmp_path_factory):
    def compare(spec, plugin):
        warm = oodbench.run(spec, plugins=[plugin])
        cold = oodbench.run(spec, plugins=[plugin], cache_dir=tmp_path_factory.mktemp("cold"))
        world.assert_same_scores(warm, cold, tolerance=1e-5)
        return warm.scores("own").tobytes()

    return compare


@pytest.mark.parametrize("place", PLACES)
def test_a_file_or_variable_that_a_plugin_reads_counts(spec, tmp_path, monkeypatch, warm_and_cold, work, place):
    plugin = write_plugin(tmp_path / "code", place)
    seen = {warm_and_cold(spec, plugin)}
    for change in (
        lambda: monkeypatch.setenv("FACTOR", "2"),
        *map(lambda name: lambda: Path(name).write_text("3"), ("opened.txt", "watched.txt")),
    ):
        change()
        seen.add(warm_and_cold(spec, plugin))
    assert len(seen) == 4
    work()
    oodbench.run(spec, plugins=[plugin])
    assert work() == {}


def test_a_helper_of_the_same_name_in_another_folder_is_other_code(spec, tmp_path, warm_and_cold):
    first, second = write_plugin(tmp_path / "first"), write_plugin(tmp_path / "second", SCORE=-1)
    scores = [np.frombuffer(warm_and_cold(spec, plugin)) for plugin in (first, second, first)]
    np.testing.assert_array_equal([-scores[1], scores[2]], [scores[0]] * 2)


class Killed(BaseException):
    pass


@pytest.mark.parametrize("seed", range(int(os.environ.get("OODBENCH_TEST_EDITS", 3))))
def test_warm_equals_cold_after_random_edits(spec, tmp_path, monkeypatch, warm_and_cold, seed):
    rng, constants, place = random.Random(seed), {}, random.Random(seed).choice(PLACES)
    plugin = write_plugin(tmp_path / "code", place)
    for name in ("a", "b"):
        (tmp_path / name / "inner").mkdir(parents=True)
        world.images(tmp_path / name, scale=1 + (name == "b"))
    (link := tmp_path / "link").symlink_to("a/inner")
    for entry in (*spec["id"].values(), *spec["ood"]["far"].values()):
        entry["path"] = str(link / ".." / Path(entry["path"]).name)

    def data():
        arrays = dict(np.load(path := link / ".." / f"{rng.choice(['train', 'test', 'noise'])}.npz"))
        times = path.stat().st_atime_ns, path.stat().st_mtime_ns
        key, row = rng.choice(["images", "labels"]), rng.randrange(40)
        arrays[key][row] = (arrays[key][row] + 1) % (3 if key == "labels" else 200)
        np.savez(path, **arrays)
        os.utime(path, ns=times)

    def relink():
        target = "b/inner" if link.readlink() == Path("a/inner") else "a/inner"
        link.unlink()
        link.symlink_to(target)

    def code():
        constants[rng.choice(PLACES).upper()] = rng.randint(1, 3)
        write_plugin(plugin.parent, place, **constants)

    def parameters():
        spec["postprocessors"][0] = {"own": {"power": rng.randint(1, 3)}}
        spec["models"]["head"]["epochs"], spec["seeds"] = rng.randint(2, 4), [rng.randrange(2)]

    def surroundings():
        monkeypatch.setenv("FACTOR", str(rng.randint(1, 2)))
        Path("opened.txt").write_text(str(rng.randint(1, 2)))

    def kill():
        """Stops a run of new work just before one of its writes to the cache takes effect."""
        code(), parameters()
        left, rename = iter(range(rng.randrange(8))), Path.replace

        def doomed(*paths):
            if next(left, None) is None:
                raise Killed
            return rename(*paths)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", doomed)
            try:
                oodbench.run(spec, plugins=[plugin])
            except Killed:
                return

    edits = [data, relink, code, parameters, surroundings, kill] * 2
    seen = {warm_and_cold(spec, plugin)}
    for edit in rng.sample(edits, len(edits)):
        edit()
        seen.add(warm_and_cold(spec, plugin))
    assert len(seen) > 4


class Rewording(ast.NodeTransformer):
    """Changes every docstring, and every text that has words and is neither data nor a pattern."""

    def visit_Constant(self, node):
        prose = isinstance(node.value, str) and sum(word.isalpha() for word in node.value.split()) > 2
        return ast.Constant(f"{node.value} (reworded)") if prose else node


def test_new_words_anywhere_recompute_nothing_and_new_arithmetic_does(repository, tmp_path, write_spec):
    for folder in ("oodbench", "plugins/oodbench_plugins"):
        shutil.copytree(repository / folder, tmp_path / "code" / Path(folder).name)
    torch.save(timm.create_model("test_resnet", num_classes=3).state_dict(), tmp_path / "net.pt")
    backbone = {"model": "timm", "name": "test_resnet", "checkpoint": "net.pt", "preprocess": {"size": 32}}
    models = {
        "cnn": {"model": "small-cnn", "epochs": 1},
        "head": {"model": "flat-head", "backbone": backbone, "steps": 2},
    }
    path = write_spec(world.images(tmp_path) | {"models": models, "postprocessors": ["msp", "odin", "knn"]})

    def work():
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "code"), "PYTHONDONTWRITEBYTECODE": "1"}
        subprocess.run(
            [sys.executable, "-m", "oodbench", "run", path], env=environment, check=True, capture_output=True
        )
        provenance = oodbench.Results.load("results").provenance
        return provenance["computed"], provenance["seconds"]["train"] > 0

    first = work()
    for file in (tmp_path / "code").rglob("*.py"):
        file.write_text(f"# A new comment.\n{ast.unparse(Rewording().visit(ast.parse(file.read_text())))}")
    assert work() == ({}, False)
    file = tmp_path / "code/oodbench/adapters/images.py"
    file.write_text(file.read_text().replace("prepared / 255", "prepared / 256"))
    assert work() == first


class Signed(Postprocessor):
    def __init__(self, sign=1):
        super().__init__()
        self.sign = sign

    def score(self, batch):
        return self.sign * batch.logits.amax(1)


def test_a_postprocessor_runs_as_it_was_made_or_changed(tmp_path):
    changed, nested = Signed(), {"use": "react", "score_with": Signed(-1)}
    changed.sign = 3
    methods = [{"plain": Signed()}, {"made": Signed(sign=-1)}, {"changed": changed}, {"nested": nested}]
    results = oodbench.run(world.features(tmp_path) | {"postprocessors": methods})
    plain = results.scores("plain")
    np.testing.assert_allclose([results.scores("made"), results.scores("changed")], [-plain, 3 * plain], rtol=1e-6)
    assert np.corrcoef(results.scores("nested"), plain)[0, 1] < -0.5


def test_each_precision_has_its_own_trained_weights(tmp_path):
    spec = world.images(tmp_path) | {"models": {"cnn": {"model": "small-cnn", "epochs": 1}}}
    assert all(oodbench.run(spec, precision=each).provenance["seconds"]["train"] > 0 for each in ("fp32", "tf32"))


class Exactness(Postprocessor):
    def score(self, batch):
        return torch.full([len(batch.logits)], float(torch.backends.cudnn.allow_tf32))


def test_tf32_does_not_reach_scoring(tmp_path):
    results = world.run(world.images(tmp_path) | {"postprocessors": [Exactness()]}, precision="tf32")
    assert not results.scores("exactness").any()


class Tempered(toys.Linear):
    temperature, shifts = 1.0, (0.0,)

    def forward(self, batch):
        return {"logits": self.layer(batch.features) / self.temperature + self.shifts[0]}


class TwoPhases(toys.ToyHead):
    """Leaves more than weights on its stage."""

    shift: bool = False

    def build(self, task):
        return Tempered(16, 3)

    def train(self, stages, training):
        super().train(stages, training)
        super().train(stages, training)
        stages[0].temperature = 2.0
        if self.shift:
            stages[0].shifts = [5.0]


@pytest.mark.parametrize("shift", [False, True])
def test_all_that_training_leaves_comes_back_or_is_trained_again(tmp_path, work, shift):
    spec = world.images(tmp_path) | {"models": {"net": TwoPhases(backbone=toys.Toy(), shift=shift)}}
    first = world.run(spec | {"postprocessors": ["mls"]})
    assert work()["epoch"] == 12
    world.assert_same_scores(first, world.run(spec | {"postprocessors": ["mls"]}), tolerance=0)
    assert work()["epoch"] == 12 * shift


@pytest.mark.parametrize("beside", ["link", "target"])
def test_a_path_up_from_a_linked_folder_is_found_on_either_side(tmp_path, beside):
    for folder in ("link", "target/data"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "link/data").symlink_to(tmp_path / "target/data")
    spec = world.features(tmp_path)
    expected = oodbench.run(spec)
    shutil.move(tmp_path / "head.npz", tmp_path / beside)
    spec["models"]["net"]["path"] = "{data_root}/../head.npz"
    world.assert_same_scores(expected, oodbench.run(spec, data_root=tmp_path / "link/data"))


class Overwriting(Postprocessor):
    path: str

    def fit(self, data):
        Image.new("L", (8, 8), 200).save(self.path)
        data.train.load("features")


def test_an_image_that_changes_during_a_run_is_not_stored_as_the_old_one(tmp_path):
    (tmp_path / "train").mkdir()
    for shade in range(3):
        Image.new("L", (8, 8), shade).save(tmp_path / f"train/{shade}.png")
    spec = world.images(tmp_path) | {"postprocessors": [Overwriting(path=str(tmp_path / "train/2.png"))]}
    spec["id"]["train"] = {"dataset": "folder", "path": tmp_path / "train"}
    with pytest.raises(UserError, match=r"2\.png changed during the run"):
        world.run(spec)


@pytest.mark.parametrize(
    "failing", ["safetensors.torch.load_file", "oodbench.cache.shards.safe_open", "oodbench.cache.shards.checksum"]
)
def test_an_error_in_reading_a_shard_is_named_and_deletes_nothing(tmp_path, monkeypatch, work, failing):
    def refuse(*_):
        raise OSError(errno.ENODEV, "No such device")

    spec = world.images(tmp_path)
    world.run(spec)
    work()
    with monkeypatch.context() as patch, pytest.raises(UserError, match=r"No such device.*--cache-dir"):
        patch.setattr(failing, refuse)
        world.run(spec | {"postprocessors": ["ebo"]})
    assert world.all_scores(world.run(spec | {"postprocessors": ["ebo"]}))
    assert work() == {}


def command(*arguments, **environment):
    return subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "oodbench", *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | environment,
    )


AT_IMPORT = """
import os, oodbench, helper
print("importing")
FACTOR = float(os.environ["FACTOR"]) * helper.SIGN

class Own(oodbench.Postprocessor):
    def score(self, batch):
        os.write(1, b"scoring")
        open(helper.__file__, "w").write("SIGN = -1") if os.path.exists("edit") else None
        return FACTOR * batch.features[:, 1]

@oodbench.hookimpl
def oodbench_postprocessors():
    return dict(own=Own)
"""


def test_a_finished_command_is_given_again_only_while_it_holds(tmp_path, write_spec):
    (tmp_path / "own.py").write_text(AT_IMPORT)
    (tmp_path / "helper.py").write_text("SIGN = 1")
    spec = world.features(tmp_path) | {
        "postprocessors": ["own"],
        "models": {"head": {"model": "flat-head", "steps": 1}},
    }
    arguments = "run", write_spec(spec), "--plugin", tmp_path / "own.py", "--format", "json"

    def run(factor):
        done = command(*arguments, FACTOR=factor)
        return json.loads(done.stdout)[0]["auroc"] > 50, " torch\n" in done.stderr

    assert run("1") == (True, True)
    for path in Path(os.environ["OODBENCH_CACHE"]).rglob("*"):
        os.utime(path, (time.time() - 40 * 86_400,) * 2)
    assert run("1") == (True, False)
    assert "Removed 0 of" in command("cache", "prune").stdout
    Path("edit").touch()
    assert run("-1") == (False, True)  # during which the helper's sign is turned
    Path("edit").unlink()
    assert run("-1") == (True, True)


class Leaving(Postprocessor):
    def score(self, batch):
        sys.exit()


def test_a_plugin_that_exits_fails_alone(tmp_path):
    leaving, msp = oodbench.run(world.features(tmp_path) | {"postprocessors": [Leaving(), "msp"]}).entries
    assert (leaving.status, msp.status) == ("failed", "ok") and "SystemExit" in leaving.reason

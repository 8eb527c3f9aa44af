"""The cache saves all the work that it can, and never lies."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import timm
import torch
from hypothesis import HealthCheck, given, settings, strategies as st
from PIL import Image

import oodbench
from oodbench.inference import extraction
from tests import toys, world


def test_each_image_passes_once_and_a_new_method_passes_none(tmp_path, work):
    spec = world.images(tmp_path) | {"postprocessors": ["msp", "knn", "react"]}
    world.run(spec)
    assert work() == {"forward": 90 + 30 + 45 + 40 + 20}
    spec["postprocessors"] += ["mds", "dice"]
    assert len(world.all_scores(world.run(spec, batch_size=7))) == 15
    assert work() == {}


def test_a_changed_image_alone_is_computed_again(tmp_path, work):
    spec, folder = world.images(tmp_path), tmp_path / "pictures"
    folder.mkdir()
    for shade in range(5):
        Image.new("L", (8, 8), shade).save(folder / f"{shade}.bmp")
    spec["ood"] = {"far": {"flat": {"dataset": "folder", "path": folder}}}
    before = world.run(spec).scores("msp", "flat")
    work()
    status = (folder / "2.bmp").stat()
    Image.new("L", (8, 8), 250).save(folder / "2.bmp")
    os.utime(folder / "2.bmp", ns=(status.st_atime_ns, status.st_mtime_ns))
    after = world.run(spec).scores("msp", "flat")
    assert work() == {"forward": 1}
    assert (before != after).tolist() == [False, False, True, False, False]
    Image.new("L", (8, 8), 99).save(folder / "5.bmp")
    assert len(world.run(spec).scores("msp", "flat")) == 6


def test_new_weights_or_precision_are_computed_again(tmp_path, work):
    spec, seen = world.images(tmp_path), set()
    spec["models"]["net"] |= {"checkpoint": tmp_path / "net.pt"}
    for precision, new_weights in (("fp32", True), ("fp32", True), ("bf16", False)):
        if new_weights:
            torch.save(toys.Net(3).state_dict(), tmp_path / "net.pt")
        results = world.run(spec, precision=precision)
        seen.add(results.scores("msp").tobytes())
        assert work() == {"forward": 105}
        assert results.provenance["precision"] == precision
    assert len(seen) == 3


def test_new_labels_are_fitted_again_without_the_network(tmp_path, work):
    spec = world.images(tmp_path) | {"postprocessors": ["mds"]}
    before = world.run(spec)
    work()
    np.savez(tmp_path / "train.npz", images=np.load(tmp_path / "train.npz")["images"], labels=np.arange(90) // 30)
    after = world.run(spec)
    assert not np.allclose(before.scores("mds"), after.scores("mds"))
    assert before.fingerprint != after.fingerprint
    assert work() == {}


def test_the_fingerprint_covers_content_alone(tmp_path):
    (tmp_path / "a").mkdir()
    first = world.run(world.features(tmp_path / "a"))
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    second = world.run(world.features(tmp_path / "b") | {"name": "other", "postprocessors": ["ebo"]})
    assert first.fingerprint == second.fingerprint != world.run(world.features(tmp_path / "b"), limit=10).fingerprint


def test_a_data_set_that_reads_unwatched_files_is_always_opened(tmp_path):
    (tmp_path / "sly.py").write_text(
        "import os, numpy as np, oodbench\n"
        "class Sly(oodbench.Dataset):\n"
        "    def load(self, root):\n"
        "        return oodbench.Samples.from_outputs({'features': np.load(os.environ['SLY'])['features']})\n"
        "@oodbench.hookimpl\n"
        "def oodbench_datasets():\n"
        "    return {'sly': Sly}\n"
    )
    spec, counts = world.features(tmp_path) | {"ood": {"far": {"sly": {"dataset": "sly"}}}}, []
    for name in ("noise", "dark"):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("SLY", str(tmp_path / f"{name}.npz"))
            counts.append(oodbench.run(spec, plugins=[tmp_path / "sly.py"]).sets["ood.far.sly"].count)
    assert counts == [40, 20]


def test_a_finished_run_is_answered_without_torch(tmp_path, cli, write_spec):
    path = write_spec(world.features(tmp_path))
    first = cli("run", path, "--format", "json")
    command = [sys.executable, "-X", "importtime", "-m", "oodbench", "run", path, "--format", "json"]
    # The first new process may see other import paths than the tests do.
    subprocess.run(command, capture_output=True, check=True)
    again = subprocess.run([*command, "--out", "elsewhere"], capture_output=True, text=True, check=True)
    assert again.stdout == first.stdout
    assert " torch\n" not in again.stderr
    assert oodbench.Results.load("elsewhere").rows == oodbench.Results.load("results").rows


@settings(max_examples=8, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    batch_size=st.sampled_from([1, 7, 64]),
    shard=st.integers(1, 100),
    loaders=st.integers(0, 2),
    order=st.permutations(["msp", "react", "knn", "mds", "odin", "ash"]),
)
def test_no_result_depends_on_batches_shards_loaders_or_order(
    tmp_path, tmp_path_factory, batch_size, shard, loaders, order
):
    spec = world.images(tmp_path)
    plain = world.run(spec | {"postprocessors": sorted(order)})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(extraction, "SHARD_ROWS", shard)
        patch.setattr("oodbench.inference.inputs.WORTH_LOADERS", 50)
        options = {"batch_size": batch_size, "loaders": loaders, "cache_dir": tmp_path_factory.mktemp("cache")}
        world.assert_same_scores(plain, world.run(spec | {"postprocessors": order}, **options), tolerance=1e-3)


def test_a_changed_mean_is_computed_again(tmp_path):
    spec = world.images(tmp_path)
    torch.save(timm.create_model("test_resnet", num_classes=3).state_dict(), tmp_path / "net.pt")
    runs = []
    for mean in (0.4914, 0.0):
        preprocess = {"size": 32, "mean": mean}
        model = {"model": "timm", "name": "test_resnet", "checkpoint": tmp_path / "net.pt", "preprocess": preprocess}
        runs.append(world.run(spec | {"models": {"net": model}}))
        assert runs[-1].provenance["computed"] == {"net": 105}
    assert not np.allclose(runs[0].scores("msp"), runs[1].scores("msp"))


SOURCE = """
import numpy as np, oodbench
from PIL import Image

class Shades(oodbench.Source):
    def digests(self, rows):
        return oodbench.mix(rows.astype(np.uint64), 0)

    def read(self, row):
        return Image.new("L", (8, 8), STEP * row)

class Flat(oodbench.Dataset):
    watches_files = True

    def load(self, root):
        return oodbench.Samples.from_source(Shades(), range(5))

@oodbench.hookimpl
def oodbench_datasets():
    return {"flat": Flat}
"""


def test_an_edit_to_how_a_source_reads_is_computed_again(tmp_path, work):
    spec, found = world.images(tmp_path) | {"ood": {"far": {"flat": {"dataset": "flat"}}}}, []
    for step, computed in (("10", 45 + 5), ("50", 5)):
        (tmp_path / "flat.py").write_text(SOURCE.replace("STEP", step))
        found.append(oodbench.run(spec, plugins=[world.TOYS, tmp_path / "flat.py"]).scores("msp", "flat"))
        assert work() == {"forward": computed}
    assert not np.allclose(*found)


@pytest.mark.parametrize("batch_size", [1, 3])
def test_the_batch_size_squashes_no_score(tmp_path, batch_size):
    sets = {}
    for name, values in {"test": [1.5, 2.0], "ood": [0.95]}.items():
        np.savez(tmp_path / f"{name}.npz", features=np.array(values)[:, None])
        sets[name] = {"dataset": "features", "path": tmp_path / f"{name}.npz"}
    np.savez(tmp_path / "head.npz", weight=[[1.0], [0.0]])
    spec = {"id": {"test": sets["test"]}, "ood": {"far": {"low": sets["ood"]}}, "postprocessors": ["mls"]}
    spec["models"] = {"head": {"model": "linear-head", "path": tmp_path / "head.npz"}}
    results = oodbench.run(spec, batch_size=batch_size)
    assert (results.rows[0]["auroc"], results.scores("mls").tolist()) == (100, [1.5, 2.0])

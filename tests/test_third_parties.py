"""Other people's packages, installed in an environment of their own, and loose files."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import numpy as np
import pytest

import oodbench
from oodbench.scaffold import write_package
from tests.test_walkthroughs import blocks

PROJECT = """
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"
[project]
name = "{name}"
version = "1"
[project.entry-points.oodbench]
{name} = "{module}"
[tool.hatch.build.targets.wheel]
only-include = ["{module}.py"]
"""

ONE_METHOD = """
from oodbench import Postprocessor, hookimpl
{top}

class Own(Postprocessor):
    def score(self, batch):
        return {score}

@hookimpl
def oodbench_postprocessors():
    return {{"own": Own}}
"""


def one_module_package(parent, name, source):
    (folder := parent / name).mkdir()
    (folder / "pyproject.toml").write_text(PROJECT.format(name=name, module=name.replace("-", "_")))
    (folder / f"{name.replace('-', '_')}.py").write_text(source)
    return folder


def environment_with(folder, *packages):
    """A `python` that sees the libraries of this environment, and has these packages besides."""
    venv.create(folder, symlinks=os.name != "nt")
    own = {name: Path(path) for name, path in sysconfig.get_paths("venv", {"base": folder, "platbase": folder}).items()}
    (own["purelib"] / "outer.pth").write_text(f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})")

    def python(*arguments, **options):
        return subprocess.run([own["scripts"] / "python", "-m", *arguments], capture_output=True, text=True, **options)

    done = python("pip", "install", "--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir", *packages)
    assert done.returncode == 0, done.stderr
    return python


@pytest.fixture(scope="module")
def home(tmp_path_factory, repository):
    home = tmp_path_factory.mktemp("packages")
    shutil.copytree(repository / "examples/oodbench-shapes", home / "shapes")
    write_package("my-idea", home)
    return home


@pytest.fixture(scope="module")
def with_examples(home):
    return environment_with(home / "first", home / "shapes", home / "my-idea")


def test_the_example_and_a_new_package_are_listed_and_run(with_examples):
    offered = {"postprocessors": {"margin", "my-idea"}, "datasets": {"polygons"}, "models": {"perceptron"}}
    for kind, names in {**offered, "benchmarks": {"shapes"}}.items():
        listed = json.loads(with_examples("oodbench", "list", kind, "--format", "json").stdout)
        assert names <= {item["name"] for item in listed}
    done = with_examples("oodbench", "run", "shapes", "--only", "margin,my-idea,msp", "--format", "json")
    assert done.returncode == 0, done.stderr
    rows = json.loads(done.stdout)
    assert {row["postprocessor"] for row in rows} == {"margin", "my-idea", "msp"}
    assert all(row["id_accuracy"] > 90 and row["auroc"] > 75 for row in rows)


def test_their_own_tests_pass_untouched(with_examples, home):
    done = with_examples("pytest", "tests", "../shapes/tests", cwd=home / "my-idea")
    assert " 5 passed in " in done.stdout, done.stdout


def test_the_manuals_method_runs_as_a_package_beside_two_broken_ones(repository, tmp_path, write_spec):
    [margin] = [text for _, file, text in blocks(repository / "docs/plugins.md") if file == "margin.py"]
    python = environment_with(
        tmp_path / "second",
        one_module_package(tmp_path, "my-detectors", margin),
        one_module_package(tmp_path, "bad-import", "import a_library_that_is_absent"),
        one_module_package(tmp_path, "bad-score", ONE_METHOD.format(top="", score="1 / 0")),
    )
    listed = json.loads(python("oodbench", "list", "postprocessors", "--format", "json").stdout)
    assert ("margin", "my-detectors") in [(item["name"], item["package"]) for item in listed]
    spec = write_spec(logits_spec(tmp_path, ["own", {"margin": {"power": 2}}, "msp"]))
    done = python("oodbench", "run", spec, "--format", "json")
    assert done.returncode == 1
    assert [(row["status"], row.get("auroc")) for row in json.loads(done.stdout)] == [
        ("failed", None),
        *[("ok", 100)] * 2,
    ]
    assert "bad-import failed to load: ModuleNotFoundError" in done.stderr
    assert "'own' from bad-score failed" in done.stderr and "Traceback" not in done.stderr


def logits_spec(folder, postprocessors):
    rng = np.random.default_rng(0)
    np.savez(folder / "id.npz", features=rng.random((9, 2)) + np.array([5, 0]))
    np.savez(folder / "ood.npz", features=rng.random((9, 2)))
    np.savez(folder / "head.npz", weight=np.eye(2))
    test, ood = ({"dataset": "features", "path": str(folder / f"{name}.npz")} for name in ("id", "ood"))
    models = {"m": {"model": "linear-head", "path": str(folder / "head.npz")}}
    return {"id": {"test": test}, "ood": {"far": {"x": ood}}, "models": models, "postprocessors": postprocessors}


@pytest.mark.parametrize("edited", ["own_method.py", "own_helper.py"])
def test_an_edit_recomputes_that_plugins_scores_and_nothing_else(tmp_path, monkeypatch, edited):
    monkeypatch.setattr(sys, "path", list(sys.path))
    source = ONE_METHOD.format(top="from own_helper import SCALE", score="batch.logits.amax(1) * SCALE * 1")
    (tmp_path / "own_method.py").write_text(source)
    (tmp_path / "own_helper.py").write_text("SCALE = 3 * 1")
    spec = logits_spec(tmp_path, ["own", "msp"])

    def run():
        results = oodbench.run(spec, plugins=[tmp_path / "own_method.py"])
        del sys.modules["own_helper"]
        return results, set(Path(os.environ["OODBENCH_CACHE"]).rglob("scores/*"))

    before, stored = run()
    (tmp_path / edited).write_text((tmp_path / edited).read_text().replace("* 1", "* 10"))
    after, now_stored = run()
    np.testing.assert_allclose(after.scores("own"), 10 * before.scores("own"), rtol=1e-6)
    assert after.provenance["computed"] == {}
    assert after.entry("msp").seconds == before.entry("msp").seconds
    assert len([file for file in now_stored - stored if file.parent.parent.name.startswith("oodbench-cache")]) == 2


@pytest.mark.parametrize(
    "name, message",
    [
        ("../x", "will not do"),
        ("knn", "is called 'knn' already"),
        ("json", "Python knows"),
        ("taken", "exists already"),
    ],
)
def test_plugin_new_refuses_a_name_that_would_not_work(cli, name, message):
    Path("taken").mkdir()
    result = cli("plugin", "new", name)
    assert result.exit_code == 2 and message in result.stderr
    assert os.listdir() == ["taken"]

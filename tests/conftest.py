"""Fixtures for every test: a cache of its own, the command line, and the real data if it is at hand."""

import os
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner


@pytest.fixture(autouse=True)
def own_folders(tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("OODBENCH_CACHE", str(home / "cache"))
    monkeypatch.setenv("OODBENCH_DATA", str(home / "data"))
    monkeypatch.chdir(home)


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("OODBENCH_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set OODBENCH_TEST_DATA to the folder of real images")
    return Path(folder)


@pytest.fixture(scope="session")
def repository():
    return Path(__file__).parent.parent


@pytest.fixture
def cli():
    """Run `oodbench ARGS` in this process. The result has `exit_code`, `stdout` and `stderr`."""
    from oodbench.cli import main

    return lambda *args: CliRunner().invoke(main, [str(arg) for arg in args], catch_exceptions=False)


@pytest.fixture
def write_spec(tmp_path):
    def write(spec, name="spec.yaml"):
        (tmp_path / name).write_text(yaml.safe_dump(spec, sort_keys=False), encoding="utf-8")
        return tmp_path / name

    return write


@pytest.fixture
def work(tmp_path_factory, monkeypatch):
    from tests.world import Work

    log = tmp_path_factory.mktemp("log") / "work"
    monkeypatch.setenv("TOY_LOG", str(log))
    return Work(log)

"""Whatever stops a run, the next one finishes with the results of an undisturbed run."""

import errno
import multiprocessing
import os
import random
import resource
import signal
import sys
import time
from pathlib import Path

import pytest

from oodbench import Model, Results
from oodbench.cache.dependencies import CACHE_FOLDER
from oodbench.cli import main
from oodbench.inference import extraction
from oodbench.spec.registry import Registry
from tests import world

KILLS = int(os.environ.get("OODBENCH_TEST_KILLS", 5))
SHARD, BATCH = 16, 8


def command_line(arguments, environment, folder, file_limit):
    os.environ.update(environment)
    os.chdir(folder)
    os.dup2(os.open("stderr", os.O_WRONLY | os.O_CREAT | os.O_APPEND), sys.stderr.fileno())
    extraction.SHARD_ROWS = SHARD
    if file_limit:
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit, file_limit))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    main([str(argument) for argument in arguments])


@pytest.fixture
def launch(tmp_path, write_spec):
    """Starts the command in a process that has torch loaded already, so that a kill lands in the work."""
    spec = world.tuned(world.images(tmp_path)) | {"postprocessors": ["msp", "knn", "mds", "toy-gradient", "react"]}
    spec["models"]["head"] = {"model": "toy-head", "backbone": {"model": "toy"}}
    path = write_spec(spec)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["oodbench.engine.pipeline", "torch._dynamo", "scipy.stats"])

    def start(name, file_limit=None, out=None, loaders=0, **environment):
        arguments = ["run", path, "--plugin", world.TOYS, "--batch-size", BATCH, "--loaders", loaders]
        arguments += ["--cache-dir", tmp_path / name, "--out", tmp_path / (out or name) / "out"]
        process = context.Process(target=command_line, args=(arguments, os.environ | environment, tmp_path, file_limit))
        process.start()
        return process

    return start


def finished(process):
    process.join(300)
    return process.exitcode


def same_results(tmp_path, first, second):
    world.assert_same_scores(*(Results.load(tmp_path / name / "out") for name in (first, second)), tolerance=0)


def wait_for_work(work):
    deadline = time.monotonic() + 120
    while not (work.log.exists() and work.log.stat().st_size) and time.monotonic() < deadline:
        time.sleep(0.005)


def test_a_killed_run_resumes_and_redoes_at_most_a_shard_or_an_epoch(tmp_path, launch, work):
    process = launch("calm", TOY_PAUSE="0.02")
    wait_for_work(work)
    began = time.monotonic()
    assert finished(process) == 0
    duration, whole, moments, interrupted = time.monotonic() - began, work(), random.Random(0), 0
    for attempt in range(KILLS):
        process = launch(f"killed-{attempt}", TOY_PAUSE="0.02")
        wait_for_work(work)
        time.sleep((attempt + moments.random()) / KILLS * duration)
        process.kill()
        interrupted += finished(process) != 0
        assert finished(launch(f"killed-{attempt}")) == 0
        same_results(tmp_path, "calm", f"killed-{attempt}")
        extra = work() - whole
        assert extra["forward"] + extra["probe"] <= SHARD
        assert extra["epoch"] <= 1
    assert interrupted >= KILLS // 2


HEAD = {"backbone": {"model": "toy"}, "steps": 20, "batch_size": 16}
GROUPS = {"groups": {"a": [0], "b": [1, 2]}}
TRAINED = {
    "small-cnn": {},
    "flat-head": HEAD | {"views": 1},
    "grouped-head": HEAD | GROUPS,
    "pepr-head": HEAD | GROUPS,
    "attention-mil": {"preprocess": {"size": 20}, "width": 16},
}


def test_every_trained_model_is_among_those_that_are_killed():
    models = (plugin for plugin in Registry().plugins() if plugin.kind == "models")
    assert {plugin.name for plugin in models if plugin.load().train is not Model.train} == set(TRAINED)


@pytest.mark.parametrize("name", TRAINED)
def test_training_that_is_killed_resumes_to_the_very_same_weights(tmp_path, launch, write_spec, name):
    spec = world.in_bags(world.images(tmp_path)) if name == "attention-mil" else world.images(tmp_path)
    write_spec(spec | {"models": {name: {"model": name, "epochs": 12, **TRAINED[name]}}, "postprocessors": ["knn"]})
    assert finished(launch("calm")) == 0
    for attempt in range(max(1, KILLS // len(TRAINED))):
        process = launch(folder := f"killed-{attempt}")
        while process.is_alive() and not any((tmp_path / folder).glob("*/weights/*-unfinished")):
            time.sleep(0.001)
        time.sleep(0.003 * attempt)
        process.kill()
        assert (finished(process), finished(launch(folder))) == (-signal.SIGKILL, 0)
        same_results(tmp_path, "calm", folder)
        calm, resumed = (Results.load(tmp_path / each / "out").entries[0] for each in ("calm", folder))
        assert calm.provenance["weights"] == resumed.provenance["weights"]


def test_ctrl_c_ends_with_a_message_and_keeps_the_work(tmp_path, launch, work):
    process = launch("run", TOY_PAUSE="0.05")
    wait_for_work(work)
    os.kill(process.pid, signal.SIGINT)
    assert finished(process) == 130
    message = (tmp_path / "stderr").read_text()
    assert "run the same command" in message
    assert "Traceback" not in message
    assert not list((tmp_path / "run").rglob("*.part"))
    assert finished(launch("run")) == 0


def test_two_runs_share_one_cache(tmp_path, launch):
    runs = [launch("calm"), launch("both", out="one", TOY_PAUSE="0.01"), launch("both", out="two", TOY_PAUSE="0.01")]
    assert [finished(process) for process in runs] == [0, 0, 0]
    same_results(tmp_path, "calm", "one")
    same_results(tmp_path, "calm", "two")


def test_a_write_that_the_system_refuses_is_explained_and_loses_nothing(tmp_path, launch):
    assert finished(launch("full", file_limit=3000)) == 2
    assert "The disk is full" in (tmp_path / "stderr").read_text()
    assert not list((tmp_path / "full").rglob("*.part"))
    assert [finished(launch(name)) for name in ("full", "calm")] == [0, 0]
    same_results(tmp_path, "calm", "full")


def test_a_full_disk_under_the_results_leaves_the_earlier_ones(tmp_path, cli, write_spec, monkeypatch):
    path = write_spec(world.features(tmp_path))
    cli("run", path)
    before = {file: file.read_bytes() for file in Path("results").rglob("*.*")}

    def no_space(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("oodbench.site.report.write_report", no_space)
    assert cli("run", path, "--only", "ebo").exit_code == 2
    assert {file: file.read_bytes() for file in Path("results").rglob("*.*")} == before


def test_a_run_that_cannot_fit_says_so_before_it_starts(tmp_path, cli, write_spec, work, monkeypatch):
    monkeypatch.setattr("oodbench.engine.preflight.disk_free", lambda context: 1000)
    outcome = cli("run", write_spec(world.images(tmp_path)), "--plugin", world.TOYS)
    assert outcome.exit_code == 2
    assert f"needs {105 * 19 * 4 / 1024:.1f} KiB" in outcome.stderr
    assert work() == {}


def flip_a_bit(content):
    return content[:-9] + bytes([content[-9] ^ 64]) + content[-8:]


@pytest.mark.parametrize("damage", [flip_a_bit, lambda content: content[: len(content) // 2], lambda content: b""])
def test_a_damaged_cache_is_rebuilt(tmp_path, damage):
    spec = world.tuned(world.images(tmp_path)) | {"postprocessors": ["knn", "mds", "toy-gradient"]}
    spec["models"] = {"head": {"model": "toy-head", "backbone": {"model": "toy"}}}
    clean = world.run(spec, cache_dir=tmp_path / "cache", out="results")
    files = [file for file in (tmp_path / "cache").rglob("*") if file.is_file()]
    assert {file.relative_to(tmp_path / "cache" / CACHE_FOLDER).parts[0] for file in files} >= {"outputs", "scores"}
    for file in files:
        file.write_bytes(damage(file.read_bytes()))
    world.assert_same_scores(clean, world.run(spec, cache_dir=tmp_path / "cache", out="results"), tolerance=0)


def test_nothing_is_written_beside_the_data(tmp_path):
    spec = world.images(tmp_path) | {"postprocessors": ["knn"]}
    before = {file: file.stat().st_mtime_ns for file in (tmp_path, *tmp_path.rglob("*"))}
    tmp_path.chmod(0o555)
    try:
        assert world.all_scores(world.run(spec, out="results"))
    finally:
        tmp_path.chmod(0o755)
    assert {file: file.stat().st_mtime_ns for file in (tmp_path, *tmp_path.rglob("*"))} == before


def test_a_dead_loader_process_fails_its_model_and_spoils_nothing(tmp_path, launch, write_spec):
    write_spec(world.images(tmp_path, scale=7))
    assert finished(launch("run", loaders=1, TOY_LOADERS_DIE="1")) == 1
    assert "DataLoader worker" in (tmp_path / "stderr").read_text()
    assert [finished(launch(name)) for name in ("run", "calm")] == [0, 0]
    same_results(tmp_path, "calm", "run")


def test_running_out_of_memory_halves_the_batch(tmp_path, monkeypatch, capsys):
    spec = world.images(tmp_path)
    calm = world.run(spec, cache_dir=tmp_path / "other")
    monkeypatch.setenv("TOY_MEMORY", "10")
    world.assert_same_scores(calm, world.run(spec, batch_size=32))
    assert "batches of 8" in capsys.readouterr().err

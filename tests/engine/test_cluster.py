import os
import shutil
import signal
import subprocess

import pytest
import submitit

from oodbench import UserError
from oodbench.engine import cluster
from tests import world

SLURM = pytest.mark.skipif(not os.environ.get("OODBENCH_TEST_SLURM"), reason="needs Slurm: see tests/slurm.sh")


@pytest.fixture
def spec(tmp_path):
    spec = world.tuned(world.images(tmp_path)) | {"postprocessors": ["msp", "knn", "mds"], "seeds": [0, 1]}
    return spec | {"models": {"head": {"model": "toy-head", "backbone": {"model": "toy"}, "views": 1}}}


@pytest.mark.parametrize("slurm", [None, pytest.param({"cpus_per_task": 1, "timeout_min": 10}, marks=SLURM)])
def test_a_sharded_run_gives_the_same_results_for_the_same_work(spec, tmp_path, work, slurm):
    alone = world.run(spec, cache_dir=tmp_path / "other")
    whole = work()
    shared = world.run(spec, workers=2, slurm=slurm)
    world.assert_same_scores(alone, shared, tolerance=1e-3)
    assert work() == whole
    assert shared.provenance["computed"] == {}  # the jobs left nothing for the last step


def test_submitit_runs_the_jobs_from_the_command_line(tmp_path, cli, write_spec, work):
    options = [write_spec(world.images(tmp_path)), "--plugin", world.TOYS, "--format", "csv"]
    outcome = cli("run", *options, "--workers", 2, "--slurm", "cluster=local,timeout_min=10")
    assert work() == {"forward": 105}
    assert outcome.stdout == cli("run", *options, "--cache-dir", tmp_path / "other").stdout != ""


def test_a_killed_job_costs_only_its_own_shard(tmp_path, monkeypatch, work, capsys):
    spec, submit = world.images(tmp_path), submitit.AutoExecutor.map_array

    def doomed(executor, *arguments):
        jobs = submit(executor, *arguments)
        for job in jobs[1:]:
            os.kill(int(job.job_id), signal.SIGKILL)  # `cancel` interrupts, which a background process ignores
        return jobs

    monkeypatch.setattr(submitit.AutoExecutor, "map_array", doomed)
    shared = world.run(spec, workers=2)
    assert "1 of 2 jobs ended early" in capsys.readouterr().err
    assert "1 of 2 jobs ended early" in shared.warnings[-1]
    assert work() == {"forward": 105}
    world.assert_same_scores(shared, world.run(spec, cache_dir=tmp_path / "other"))


@SLURM
def test_a_job_that_slurm_kills_costs_only_its_own_shard(tmp_path, monkeypatch, work, capsys):
    spec, queued, killed = world.images(tmp_path), cluster.Pool._queued, []

    def kill_one(pool):
        jobs = queued(pool)
        if not killed and (victim := next((job for job in jobs if job.endswith("_1")), None)):
            killed.append(subprocess.run(["scancel", victim], check=True))
            subprocess.run(["scancel", "--signal=KILL", "--full", victim], check=False)
        return jobs

    monkeypatch.setattr(cluster.Pool, "_queued", kill_one)
    shared = world.run(spec, workers=2, slurm={"cpus_per_task": 1, "timeout_min": 10})
    assert "1 of 2 jobs ended early" in capsys.readouterr().err
    assert work() == {"forward": 105}
    world.assert_same_scores(shared, world.run(spec, cache_dir=tmp_path / "other"))


@pytest.mark.skipif(bool(shutil.which("srun")), reason="Slurm is installed")
def test_asking_for_slurm_without_it_is_a_clear_error(spec):
    with pytest.raises(UserError, match="--slurm"):
        world.run(spec, slurm={})


def test_an_unknown_slurm_setting_is_named(spec):
    with pytest.raises(UserError, match="partitoin"):
        world.run(spec, slurm={"cluster": "local", "partitoin": "gpu"})

"""Spreading a run over local processes or Slurm job arrays, which meet in the cache."""

import json
import os
import shlex
import subprocess
import sys
import time
import uuid
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import submitit
import torch

from oodbench import progress
from oodbench.cache.files import remove
from oodbench.cache.store import Cache
from oodbench.engine.execution import execute
from oodbench.engine.jobs import EXTRACT, SCORING, TRAIN, Job, Round
from oodbench.engine.pipeline import pipeline, schedule
from oodbench.engine.preflight import built_models, refuse_impossible
from oodbench.engine.request import Request
from oodbench.errors import UserError
from oodbench.inference.hardware import cores
from oodbench.results.results import Results

SLURM_JOBS = 8
LONGEST_PAUSE = 30  # seconds between questions to the scheduler
# submitit's own names. Any other setting is one of sbatch's.
PORTABLE = ("name", "timeout_min", "mem_gb", "nodes", "cpus_per_task", "gpus_per_node", "tasks_per_node")


def distribute(
    request: Request, out: Path | None, workers: int | None, slurm: Mapping[str, Any] | None, remember: bool
) -> Results:
    """The last step is a whole run, so it redoes whatever a lost job left undone."""
    try:
        json.dumps(request.spec, default=os.fspath)
    except TypeError as error:
        raise UserError("Objects in memory cannot be sent to workers. Use a spec file and plugins.") from error
    spec, cache = request.load(), Cache(request.cache_dir)
    sent, width = replace(request, cache_dir=cache.folder.parent, data_root=spec.data_root), workers or SLURM_JOBS
    pool = Pool(cache.folder.parent / f"oodbench-jobs-{uuid.uuid4().hex[:8]}", slurm)
    try:
        # The machine that submits may have no GPU, so under Slurm it does none of the work.
        for round, most in _rounds(sent) if slurm is None else pool.one(partial(_rounds, sent)):
            count = min(width, most or width)
            pool.map([partial(_work, sent, Job(round, index, count, shared=True)) for index in range(count)])
        if slurm is None:
            return execute(request, out, remember, pool.losses)
        losses = pool.losses
        return Results.load(pool.one(lambda: execute(sent, out or Path("results"), warnings=losses).folder))
    finally:
        if not pool.losses:
            remove(pool.folder)


def _rounds(request: Request) -> list[tuple[Round, int]]:
    """Each with the most jobs that it can use, or 0 for any number."""
    with request.open() as context:
        refuse_impossible(context)
        rounds = Counter({SCORING: sum(len(methods) for *_, methods in schedule(context.spec))})
        for outputs, seeds in built_models(context):
            rounds.update({(depth, EXTRACT): 0 for depth in range(len(outputs.model.passes))})
            rounds.update({(part.depth, TRAIN): seeds for part in outputs.model.lineage if part.trains})
    return sorted(rounds.items())


def _work(request: Request, job: Job) -> None:
    if request.device in ("auto", "cuda") and torch.cuda.is_available():
        request = replace(request, device=f"cuda:{job.index % torch.cuda.device_count()}")
    with progress.shown(), request.open() as context:
        pipeline(context, job)


def _reporting(task: Callable[[], Any]) -> Any:
    try:
        return task()
    except (UserError, OSError) as error:
        return UserError(str(error))


class Pool:
    def __init__(self, folder: Path, slurm: Mapping[str, Any] | None) -> None:
        self.folder, self.losses = folder, list[str]()
        given = {"cluster": "local", "timeout_min": 10**6} if slurm is None else {"timeout_min": 240, **slurm}
        self.cluster = str(given.pop("cluster", "slurm"))
        self.settings = {"name": "oodbench"} | {k if k in PORTABLE else f"slurm_{k}": v for k, v in given.items()}

    def one(self, task: Callable[[], Any]) -> Any:
        for value in self.map([task]):
            return value
        raise UserError("A job was lost. Read its log, then run again: finished work is kept.")

    def map(self, tasks: Sequence[Callable[[], Any]]) -> list[Any]:
        """The values of the tasks that finished."""
        try:
            executor = submitit.AutoExecutor(self.folder, self.cluster, local_python=_local_python(len(tasks)))
            executor.update_parameters(**self.settings)
            waiting = jobs = executor.map_array(_reporting, tasks)
        except (AssertionError, NameError, RuntimeError, ValueError) as error:
            raise UserError(f"--slurm: {str(error).splitlines()[0]}") from error
        pause = 0.1
        try:
            with progress.shown(), progress.bar("Waiting for workers", len(jobs), "jobs") as advance:
                while waiting:
                    time.sleep(pause := min(1.3 * pause, LONGEST_PAUSE if self.cluster == "slurm" else 0.2))
                    queued, before = self._queued(), len(waiting)
                    waiting = [job for job in waiting if not job.done() and (queued is None or job.job_id in queued)]
                    advance(before - len(waiting))
        finally:
            for job in waiting:
                job.cancel(check=False)
        values = [job.result() for job in jobs if job.paths.result_pickle.exists() and not job.exception()]
        if lost := len(jobs) - len(values):
            self.losses.append(f"{lost} of {len(jobs)} jobs ended early. The logs are in {self.folder}.")
            progress.say(self.losses[-1])
        for refusal in (value for value in values if isinstance(value, UserError)):
            raise refusal
        return values

    def _queued(self) -> list[str] | None:
        """submitit learns of a killed job through Slurm's accounting, which not every cluster keeps."""
        command = ["squeue", "--me", "--all", "--array", "--noheader", "--format=%i"]
        reply = subprocess.run(command, capture_output=True, text=True) if self.cluster == "slurm" else None
        return reply.stdout.split() if reply and reply.returncode == 0 else None


def _local_python(count: int) -> str:
    """Local workers divide the cores, and see the GPUs that this process does."""
    gpus = os.environ.get("CUDA_VISIBLE_DEVICES")
    visible = ["-u", "CUDA_VISIBLE_DEVICES"] if gpus is None else [f"CUDA_VISIBLE_DEVICES={gpus}"]
    threads = [f"{library}_NUM_THREADS={max(1, cores() // count)}" for library in ("OMP", "OPENBLAS", "MKL")]
    return shlex.join(["env", *visible, *threads, sys.executable, "-P"])

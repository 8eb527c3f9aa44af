"""Spreading a run over local processes or Slurm job arrays, which meet in the cache."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from oodbench import progress
from oodbench.caching.cache import Cache, remove
from oodbench.errors import UserError
from oodbench.extraction.hardware import cores
from oodbench.reporting.results import Results
from oodbench.running import jobs
from oodbench.running.jobs import Job
from oodbench.running.request import Request
from oodbench.running.runs import answer, refuse_unwritable

SLURM_JOBS = 8
LONGEST_PAUSE = 30  # seconds between questions to the scheduler
SLURM_DEFAULTS = {"name": "oodbench", "timeout_min": 240}
# submitit's own names. Any other setting is one of sbatch's.
PORTABLE = ("name", "timeout_min", "mem_gb", "nodes", "cpus_per_task", "gpus_per_node", "tasks_per_node")


def distribute(request: Request, out: Path | None, workers: int | None, slurm: Mapping[str, Any] | None) -> Results:
    """Each step's jobs end before the next step's start. The last step redoes whatever a lost job left undone."""
    cache = Cache.at(request.cache_dir)
    request = replace(request, cache_dir=cache.folder.parent)
    request.load()
    cache.prepare()
    if out:
        refuse_unwritable(out)
    folder = cache.folder.parent / f"oodbench-jobs-{uuid.uuid4().hex[:8]}"
    pool = Processes(folder) if slurm is None else Slurm(folder, slurm)
    with pool.opened():
        width = workers or SLURM_JOBS
        for action, position, most in pool.one(Job(request, "plan")):
            count = min(width, most or width)
            pool.all([Job(request, action, position, index, count) for index in range(count)])
        if slurm is None:
            return answer(request, out)
        return Results.load(pool.one(Job(request, "finish", out=str(out or "results"))))


class Pool:
    def __init__(self, folder: Path) -> None:
        self.folder, self.lost = folder, 0

    @contextmanager
    def opened(self) -> Iterator[None]:
        self.folder.mkdir(exist_ok=True)
        try:
            yield
        finally:
            if not self.lost:
                remove(self.folder)

    def execute(self, files: Sequence[Path]) -> Iterator[int]:
        """Run the job files to their end, telling how many more have ended. Closing it stops those still running."""
        raise NotImplementedError

    def all(self, batch: Sequence[Job]) -> list[Any]:
        """The values of the jobs that finished."""
        files = [self.folder / f"{job.action}-{job.position}-{job.index}.json" for job in batch]
        for job, file in zip(batch, files, strict=True):
            job.save(file)
        with progress.shown(), progress.bar(f"Step '{batch[0].action}'", len(batch), "jobs") as advance:
            for ended in self.execute(files):
                advance(ended)
        done = [file.with_suffix(".done") for file in files]
        outcomes = [json.loads(file.read_bytes()) for file in done if file.exists()]
        if lost := len(batch) - len(outcomes):
            self.lost += lost
            progress.say(f"warning: {lost} of {len(batch)} jobs ended early. The logs are in {self.folder}.")
        for outcome in outcomes:
            if "error" in outcome:
                raise UserError(outcome["error"])
        return [outcome["value"] for outcome in outcomes]

    def one(self, job: Job) -> Any:
        for value in self.all([job]):
            return value
        raise UserError(f"The step '{job.action}' was lost. Read its log, then run again: finished work is kept.")


class Processes(Pool):
    def one(self, job: Job) -> Any:
        return jobs.do(job)

    def execute(self, files: Sequence[Path]) -> Iterator[int]:
        threads = str(max(1, cores() // len(files)))
        environment = os.environ | dict.fromkeys(
            ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), threads
        )
        running = []
        try:
            for file in files:
                with file.with_suffix(".log").open("wb") as log:
                    command = [sys.executable, "-P", "-m", jobs.__name__, str(file)]
                    running.append(subprocess.Popen(command, stdout=log, stderr=log, env=environment))
            for process in running:
                process.wait()
                yield 1
        finally:
            for process in running:
                process.kill()


class Slurm(Pool):
    def __init__(self, folder: Path, settings: Mapping[str, Any]) -> None:
        super().__init__(folder)
        try:
            import submitit
        except ImportError as error:
            raise UserError("--slurm needs submitit. Install it with: pip install submitit") from error
        given = {**SLURM_DEFAULTS, **settings}
        self.cluster = given.pop("cluster", "slurm")
        try:
            self.executor = submitit.AutoExecutor(folder, cluster=self.cluster)
            self.executor.update_parameters(**{k if k in PORTABLE else f"slurm_{k}": v for k, v in given.items()})
        except (AssertionError, NameError, RuntimeError, ValueError) as error:
            raise UserError(f"--slurm: {str(error).splitlines()[0]}") from error

    def execute(self, files: Sequence[Path]) -> Iterator[int]:
        from submitit.core.utils import FailedJobError

        try:
            waiting = self.executor.map_array(jobs.main, [str(file) for file in files])
        except FailedJobError as error:
            raise UserError(f"Slurm refused the jobs: {error}") from error
        pause = 0.2
        try:
            while waiting:
                time.sleep(pause)
                pause, queued = min(1.3 * pause, LONGEST_PAUSE), self._queued()
                still = [job for job in waiting if not job.done() and (queued is None or job.job_id in queued)]
                yield len(waiting) - len(still)
                waiting = still
        finally:
            for job in waiting:
                job.cancel(check=False)

    def _queued(self) -> list[str] | None:
        """submitit learns of a killed job through Slurm's accounting, which not every cluster keeps."""
        if self.cluster != "slurm":
            return None
        reply = subprocess.run(
            ["squeue", "--me", "--all", "--array", "--noheader", "--format=%i"], capture_output=True, text=True
        )
        return reply.stdout.split() if reply.returncode == 0 else None

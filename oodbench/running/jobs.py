"""A share of one step of a run, done by any process that sees the cache."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch

from oodbench import progress
from oodbench.caching.cache import Cache, aside
from oodbench.caching.workspace import working_in
from oodbench.errors import UserError
from oodbench.running.execution import checked_plan, runner_for
from oodbench.running.request import Request
from oodbench.running.runner import Runner, cells_of
from oodbench.running.runs import answer
from oodbench.running.workload import Pass, passes_of, refuse_if_too_large, seeds_of

Action = Literal["plan", "train", "extract", "score", "finish"]


@dataclass(frozen=True)
class Job:
    request: Request
    action: Action
    position: int = 0  # of the stage that it trains or runs
    index: int = 0
    count: int = 1
    out: str = ""

    def save(self, path: Path) -> None:
        try:
            text = json.dumps({"job": asdict(self), "folder": os.getcwd()}, default=os.fspath)
        except TypeError as error:
            raise UserError("Objects in memory cannot be sent to workers. Use a spec file and plugins.") from error
        path.write_text(text, encoding="utf-8")

    @classmethod
    def load(cls, path: Path) -> Job:
        stored = json.loads(path.read_bytes())
        os.chdir(stored["folder"])
        fields = stored["job"].pop("request")
        fields = {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}
        fields |= {name: Path(fields[name]) for name in ("data_root", "cache_dir") if fields[name]}
        return cls(Request(**fields), **stored["job"])


def do(job: Job) -> Any:
    """For `plan`, the steps to take and how many jobs each can use; for `finish`, the folder of the results."""
    if job.action == "finish":
        return str(answer(job.request, Path(job.out)).folder)
    with _runner(job) as runner:
        if job.action == "plan":
            refuse_if_too_large(runner)
            return _steps(runner)
        if job.action == "score":
            runner.run(cells_of(runner.plan)[job.index :: job.count])
        for number, passes in enumerate(_passes(runner, job.action, job.position) if job.action != "score" else ()):
            # A model that fails here fails again in the last step, which records why.
            with suppress(Exception):
                if job.action == "extract":
                    _extract(runner, passes, job)
                elif number % job.count == job.index:
                    passes[0].chain.keys  # noqa: B018
    return None


@contextmanager
def _runner(job: Job) -> Iterator[Runner]:
    request, cache = job.request, Cache.at(job.request.cache_dir)
    if request.device in ("auto", "cuda") and torch.cuda.is_available():
        request = replace(request, device=f"cuda:{job.index % torch.cuda.device_count()}")
    with working_in(cache):
        spec = request.load()
        cache.prepare()
        with runner_for(request, checked_plan(request, spec), cache) as runner:
            yield runner


def _passes(runner: Runner, action: Action, position: int) -> Iterator[list[Pass]]:
    """For each model and seed, the passes of the chain that trains, or holds, the stage at a position."""
    for model in runner.plan.spec.models:
        for seed in seeds_of(runner, model):
            passes = [
                work for work in passes_of(runner, model, seed) if work.chain.start <= position < len(work.chain.stages)
            ]
            if passes and (action == "extract" or (passes[0].chain.trains and passes[0].chain.start == position)):
                yield passes


def _steps(runner: Runner) -> list[tuple[Action, int, int | None]]:
    trainings: dict[int, int] = {}
    depth = 0
    for model in runner.plan.spec.models:
        seeds = seeds_of(runner, model)
        for chain in {work.chain for work in passes_of(runner, model, seeds[0])}:
            depth = max(depth, len(chain.stages))
            trainings[chain.start] = trainings.get(chain.start, 0) + chain.trains * len(seeds)
    steps: list[tuple[Action, int, int | None]] = []
    for position in range(depth):
        steps += [("train", position, trainings[position])] if trainings.get(position) else []
        steps.append(("extract", position, None))
    return [*steps, ("score", 0, len(cells_of(runner.plan)))]


def _extract(runner: Runner, passes: list[Pass], job: Job) -> None:
    for work in passes:
        extraction = work.chain.extractions(runner.plan.sets[work.key], work.key, work.view)[job.position]
        # By content, so that a sample that stands in two sets falls to the same job.
        extraction.ensure(np.flatnonzero(extraction.digests % job.count == job.index))


def main(file: str) -> None:
    """Do the job in a file, and leave its outcome beside it."""
    path = Path(file)
    try:
        with progress.shown():
            outcome = {"value": do(Job.load(path))}
    except (UserError, OSError) as error:
        outcome = {"error": str(error)}
    with aside(path.with_suffix(".done")) as draft:
        draft.write_text(json.dumps(outcome), encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1])

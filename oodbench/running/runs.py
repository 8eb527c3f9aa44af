"""`oodbench.run`."""

from __future__ import annotations

import os
import re
import tempfile
import time
import uuid
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oodbench import progress
from oodbench.caching import memo
from oodbench.caching.cache import Cache, aside
from oodbench.caching.code import is_current
from oodbench.caching.files import StrPath
from oodbench.caching.workspace import working_in
from oodbench.contract.plugins import Dataset, Model, Parameters
from oodbench.errors import UserError
from oodbench.reporting.results import Results
from oodbench.running.request import Request
from oodbench.specs.catalogue import data_root_at
from oodbench.specs.registry import Registry

if TYPE_CHECKING:
    from oodbench.specs.spec import Spec


def run(
    spec: StrPath | Mapping[str, Any],
    *,
    out: StrPath | None = None,
    data_root: StrPath | None = None,
    cache_dir: StrPath | None = None,
    device: str = "auto",
    precision: str = "fp32",
    batch_size: int | None = None,
    loaders: int | None = None,
    only: str | Iterable[str] = (),
    limit: int | None = None,
    overrides: Iterable[str] = (),
    skip_missing: bool = False,
    plugins: Iterable[StrPath] = (),
    workers: int | None = None,
    slurm: Mapping[str, Any] | None = None,
) -> Results:
    """Evaluate a spec: a path, the name of a shipped one, or a mapping. The keywords are those of `oodbench run`.

    The results and a report are saved only if `out` is given, in a new folder below it.
    """
    request = Request(
        spec if isinstance(spec, Mapping) else os.fspath(spec),
        data_root_at(data_root),
        None if cache_dir is None else Path(cache_dir),
        str(device),
        precision,
        batch_size,
        loaders,
        tuple(only.split(",") if isinstance(only, str) else only),
        limit,
        tuple(overrides),
        skip_missing,
        tuple(os.fspath(file) for file in plugins),
    )
    results = dispatch(request, None if out is None else Path(out).expanduser(), workers, slurm)
    for warning in results.warnings:
        progress.say(f"warning: {warning}")
    return results


def dispatch(request: Request, out: Path | None, workers: int | None, slurm: Mapping[str, Any] | None) -> Results:
    if slurm is None and (workers or 1) == 1:
        return answer(request, out)
    from oodbench.running.cluster import distribute

    return recalled(request, Registry(request.plugins), out) or distribute(request, out, workers, slurm)


def recalled(request: Request, registry: Registry, out: Path | None) -> Results | None:
    key = memo.memo_key(request, registry, with_report=out is not None)
    folder = key and memo.recall(Cache.at(request.cache_dir), key)
    return Results.load(memo.copy_run(folder, out) if out else folder) if folder else None


def answer(request: Request, out: Path | None) -> Results:
    """The results of a request, remembered or computed in this process."""
    began, cache, registry = time.perf_counter(), Cache.at(request.cache_dir), Registry(request.plugins)
    if results := recalled(request, registry, out):
        return results
    key = memo.memo_key(request, registry, with_report=out is not None)
    with ExitStack() as stack:
        workspace = stack.enter_context(working_in(cache))
        spec = request.load(registry)
        cache.prepare()
        if out:
            refuse_unwritable(out)
        from oodbench.running import execution, workload

        stack.enter_context(progress.shown())
        plan = execution.checked_plan(request, spec)
        runner = stack.enter_context(execution.runner_for(request, plan, cache))
        workload.refuse_if_too_large(runner)
        results = execution.execute(request, runner, began)
        key = key if _repeatable(spec, results) else None
        if out or key:
            folder = (out or Path(stack.enter_context(tempfile.TemporaryDirectory()))) / _folder_name(results)
            with aside(folder) as draft:
                results.save(draft)
                if out:
                    execution.report(results, plan, draft)
            results.folder = folder if out else None
            if key:
                memo.remember(cache, key, folder, workspace.watched)
    return results


def refuse_unwritable(out: Path) -> None:
    nearest = next(folder for folder in (out.absolute(), *out.absolute().parents) if folder.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise UserError(f"The results cannot be written under {out}. Choose another folder with --out.")


def _repeatable(spec: Spec, results: Results) -> bool:
    """Whether the files that were watched are all that the results depend on."""
    plugins = [plugin for plugin in spec.plugins() if isinstance(plugin, Parameters)]
    return (
        all(entry.status != "failed" for entry in results.entries)
        and all(plugin.watches_files for plugin in plugins if isinstance(plugin, Dataset | Model))
        and all(is_current(kind) for kind in set(map(type, plugins)))
    )


def _folder_name(results: Results) -> str:
    name = re.sub(r"[^A-Za-z0-9]+", "-", results.benchmark)[:60].strip("-") or "run"
    return f"{name}-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{uuid.uuid4().hex[:6]}"

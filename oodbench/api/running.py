"""`oodbench.run`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from oodbench import progress
from oodbench.cache.files import StrPath
from oodbench.engine import memo
from oodbench.engine.execution import execute, refuse_unwritable
from oodbench.engine.request import Request
from oodbench.results.results import Results


def run(
    spec: StrPath | Mapping[str, Any],
    *,
    out: StrPath | None = None,
    workers: int | None = None,
    slurm: Mapping[str, Any] | None = None,
    **options: Any,
) -> Results:
    """Evaluate a spec: a path, the name of a shipped one, or a mapping, which may hold plugins, modules and data.

    The results and a report are saved only if `out` is given, in a new folder below it. The other keywords are the
    options of `oodbench run`: `data_root`, `cache_dir`, `device`, `precision`, `batch_size`, `loaders`, `only`,
    `limit`, `overrides`, `skip_missing` and `plugins`.
    """
    request = Request(spec, **options)
    if not isinstance(spec, Mapping):
        return answer(request, out, workers, slurm)
    from oodbench.api.objects import with_plugins_for_data

    with with_plugins_for_data(request, spec) as converted:
        return answer(converted, out, workers, slurm)


def answer(
    request: Request, out: StrPath | None, workers: int | None, slurm: Mapping[str, Any] | None, remember: bool = False
) -> Results:
    """With `remember`, a finished run is given again as it is."""
    if folder := None if out is None else Path(out).expanduser():
        refuse_unwritable(folder)
    if remember and folder and (finished := memo.recall(request, folder)):
        results = Results.load(finished)
    elif slurm is None and (workers or 1) == 1:
        results = execute(request, folder, remember)
    else:
        from oodbench.engine.cluster import distribute

        results = distribute(request, folder, workers, slurm, remember)
    for warning in results.warnings:
        progress.say(f"warning: {warning}")
    return results

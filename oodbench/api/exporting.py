"""`oodbench.export`: from a spec to a detector's file."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from oodbench import progress
from oodbench.cache.files import StrPath, aside
from oodbench.deploy import archive, conformal
from oodbench.deploy.detector import Detector
from oodbench.engine.execution import refuse_unwritable
from oodbench.engine.jobs import Job
from oodbench.engine.pipeline import pipeline
from oodbench.engine.request import Request
from oodbench.errors import DataError, UserError, suggest
from oodbench.spec.spec import Spec


def export(
    spec: StrPath | Mapping[str, Any],
    postprocessor: str,
    out: StrPath,
    *,
    model: str | None = None,
    seed: int | None = None,
    keep: float = 95,
    overwrite: bool = False,
    overrides: Iterable[str] = (),
    **options: Any,
) -> Detector:
    """Save a spec's fitted postprocessor, with a threshold that keeps `keep` percent of ID data, and load it.

    `data_root`, `cache_dir`, `device`, `precision`, `batch_size` and `plugins` are as for `run`.
    """
    path = Path(out).expanduser()
    if path.is_dir() or (path.exists() and not overwrite):
        raise UserError(f"{path} exists already. Choose another --out, or replace a file with --overwrite.")
    refuse_unwritable(path.parent)
    overrides = [*overrides, *([] if seed is None else [f"seeds=[{seed}]"])]
    request = Request(spec, only=postprocessor, overrides=overrides, **options)
    with progress.shown(), request.open(_narrowed(request.load(), model)) as context, aside(path) as draft:
        for key, error in context.plan.missing.items():
            raise DataError(f"{key}: {error}")
        conformal.rank(len(context.plan.sets["id.calibration"]), keep)
        results = pipeline(context, Job(), then=partial(archive.write, draft, keep))
        if (entry := results.entries[0]).status != "ok":
            raise UserError(f"{entry.name} cannot be exported: {'it ' * (entry.status == 'skipped')}{entry.reason}.")
        for warning in results.warnings:
            progress.say(f"warning: {warning}")
        # A file that would not load, or would score differently, never gets its name.
        detector = Detector(draft, context.spec.registry, request.device, request.batch_size)
    detector.path = path
    return detector


def _narrowed(spec: Spec, model: str | None) -> Spec:
    """One model and seed, and only the sets that a detector depends on."""
    if "id.calibration" not in spec.sets:
        raise UserError(
            "The threshold comes from `id.calibration`, which the spec lacks. Add ID data there that neither "
            "id.train nor id.val holds; `part` cuts one data set into disjoint pieces."
        )
    models = [entry for entry in spec.models if model in (None, entry.name)]
    if len(models) != 1:
        problem = f"No model '{model}' has this postprocessor" if model else "The spec has several models: add --model"
        raise UserError(f"{problem}. {suggest(model or '', (entry.name for entry in spec.models))}")
    # The test sets decide what `drop_shared` leaves of the tuning set, and so which values are chosen.
    whole = any(entry.drop_shared for entry in spec.sets.values())
    sets = {key: entry for key, entry in spec.sets.items() if whole or entry.role not in ("ood", "shifted")}
    return replace(spec.at(spec.seeds[0]), sets=sets, models=models, exporting=True)

"""A whole run in this process, saved with its report."""

import os
import re
import time
import uuid
from collections.abc import Sequence
from pathlib import Path

from oodbench import progress
from oodbench.cache.files import aside
from oodbench.engine import memo
from oodbench.engine.jobs import Job
from oodbench.engine.request import Request
from oodbench.errors import UserError
from oodbench.results.results import Results


def execute(request: Request, out: Path | None, remember: bool = False, warnings: Sequence[str] = ()) -> Results:
    """`warnings` are those of work that was done for it elsewhere."""
    with progress.shown(), request.open() as context:
        from oodbench.engine.pipeline import pipeline
        from oodbench.engine.preflight import refuse_impossible
        from oodbench.site.report import write_report

        refuse_impossible(context)
        results = pipeline(context, Job())
        results.warnings += warnings
        if out:
            name = re.sub(r"[^A-Za-z0-9]+", "-", results.benchmark)[:60].strip("-") or "run"
            folder = out / f"{name}-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{uuid.uuid4().hex[:6]}"
            with aside(folder) as draft:
                results.save(draft)
                write_report(results, draft, context.plan.sets)
            results.folder = folder
            if remember and not warnings and all(entry.status != "failed" for entry in results.entries):
                memo.remember(context, folder)
    return results


def refuse_unwritable(out: Path) -> None:
    nearest = next(folder for folder in (out.absolute(), *out.absolute().parents) if folder.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise UserError(f"The results cannot be written under {out}. Choose another folder with --out.")

"""From a request to results."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from PIL import Image

from oodbench.caching.cache import Cache
from oodbench.extraction.hardware import Hardware
from oodbench.reporting.report import write_report
from oodbench.reporting.results import Results
from oodbench.running.plan import Plan, make_plan
from oodbench.running.provenance import as_json, describe_sets, versions
from oodbench.running.request import Request
from oodbench.running.runner import Runner, cells_of
from oodbench.specs.spec import Spec

THUMBNAIL_INSTANCES = 4


def checked_plan(request: Request, spec: Spec) -> Plan:
    plan = make_plan(spec, request.limit)
    plan.refuse_missing(request.skip_missing)
    return plan


@contextmanager
def runner_for(request: Request, plan: Plan, cache: Cache) -> Iterator[Runner]:
    hardware = Hardware.choose(request.device, request.precision, request.batch_size, request.loaders)
    with hardware.in_use():
        yield Runner(plan, cache, hardware)


def execute(request: Request, runner: Runner, began: float) -> Results:
    plan, spec, workshop = runner.plan, runner.plan.spec, runner.workshop
    entries = runner.run(cells_of(plan))
    reasons = [f"--limit {request.limit}"] if request.limit else []
    reasons += [f"--set {assignment}" for assignment in request.overrides]
    reasons += [f"{key} is missing" for key in plan.missing]
    provenance = {
        "spec": as_json(spec.raw, spec),
        "spec_folder": str(spec.folder),
        "data_root": str(spec.data_root),
        "command": request.command(spec.registry),
        "created": datetime.now(UTC).isoformat(timespec="microseconds"),
        "device": workshop.hardware.name,
        "precision": workshop.hardware.precision,
        "versions": versions(),
        "computed": dict(workshop.tally.samples + workshop.probe_tally.samples),
        "seconds": {
            "train": workshop.training_seconds,
            "extract": workshop.tally.seconds,
            "total": time.perf_counter() - began,
        },
    }
    warnings = plan.warnings + runner.warnings
    results = Results(spec.name, plan.fingerprint, reasons, describe_sets(plan), entries, warnings, provenance)
    results.measure()
    return results


def report(results: Results, plan: Plan, folder: Path) -> None:
    write_report(results, folder, partial(_thumbnail, plan))


def _thumbnail(plan: Plan, key: str, position: int) -> Image.Image | None:
    """A sample's picture; for a bag, its first instances side by side."""
    samples, positions = plan.sets[key], [position]
    if bags := samples.bags:
        members = bags.members[bags.offsets[position] : bags.offsets[position + 1]]
        samples, positions = bags.instances, members[:THUMBNAIL_INSTANCES].tolist()
    images = [] if samples.source.shapes else [samples.read(member) for member in positions]
    if not images or not all(isinstance(image, Image.Image) for image in images):
        return None
    if len(images) == 1:
        return images[0]  # type: ignore[no-any-return]
    side = min(images[0].size)
    sheet = Image.new("RGB", (2 * side, 2 * side))
    for index, image in enumerate(images):
        sheet.paste(image.resize((side, side)), (index % 2 * side, index // 2 * side))
    return sheet

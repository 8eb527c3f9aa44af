"""`oodbench.export`: from a spec to a detector's file."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from oodbench import progress
from oodbench.caching.cache import Cache, aside
from oodbench.caching.files import StrPath
from oodbench.caching.workspace import working_in
from oodbench.data.samples import Samples
from oodbench.deploy import archive, conformal
from oodbench.deploy.codec import Codec
from oodbench.deploy.detector import Detector
from oodbench.deploy.restored import trained_weights
from oodbench.deploy.seal import Form, Seal
from oodbench.errors import DataError, Skip, UserError, suggest
from oodbench.running.bench import Bench
from oodbench.running.evaluation import Evaluation
from oodbench.running.execution import runner_for
from oodbench.running.plan import Plan, make_plan
from oodbench.running.provenance import as_json, versions
from oodbench.running.request import Request
from oodbench.running.runs import refuse_unwritable
from oodbench.running.sanity import accuracy_warnings
from oodbench.specs.catalogue import data_root_at
from oodbench.specs.registry import explain
from oodbench.specs.spec import Spec

CALIBRATION, TEST = "id.calibration", "id.test"
FITTED_ON = ("id.train", "id.val", "tuning")


def export(
    spec: StrPath | Mapping[str, Any],
    postprocessor: str,
    out: StrPath,
    *,
    model: str | None = None,
    seed: int | None = None,
    keep: float = 95,
    overwrite: bool = False,
    data_root: StrPath | None = None,
    cache_dir: StrPath | None = None,
    device: str = "auto",
    precision: str = "fp32",
    batch_size: int | None = None,
    overrides: Iterable[str] = (),
    plugins: Iterable[StrPath] = (),
) -> Detector:
    """Save a spec's fitted postprocessor, with a threshold that keeps `keep` percent of ID data, and load it."""
    path, cache = Path(out).expanduser(), Cache.at(None if cache_dir is None else Path(cache_dir))
    if path.is_dir() or (path.exists() and not overwrite):
        raise UserError(f"{path} exists already. Choose another --out, or replace a file with --overwrite.")
    refuse_unwritable(path.parent)
    request = Request(
        spec if isinstance(spec, Mapping) else os.fspath(spec),
        data_root_at(data_root),
        device=str(device),
        precision=precision,
        batch_size=batch_size,
        only=(postprocessor,),
        overrides=(*overrides, *([] if seed is None else [f"seeds=[{seed}]"])),
        plugins=tuple(os.fspath(file) for file in plugins),
    )
    with working_in(cache), progress.shown():
        narrowed = _narrowed(request.load(), model)
        cache.prepare()
        plan = _checked_plan(narrowed, keep)
        [entry], [seed] = narrowed.models, narrowed.seeds
        with runner_for(request, plan, cache) as runner, aside(path) as draft:
            try:
                bench = runner.bench(entry, seed)
                header, content = _contents(Evaluation(bench, entry.methods[0], seed), keep)
                archive.write(draft, header, content, Codec(narrowed.registry, path.absolute().parent))
            except (UserError, OSError):
                raise
            except Exception as error:
                reason = f"it {error}" if isinstance(error, Skip) else explain(error)
                raise UserError(f"{entry.name}/{postprocessor} cannot be exported: {reason}.") from error
            for warning in plan.warnings + accuracy_warnings(bench, entry.name, entry.expected_accuracy):
                progress.say(f"warning: {warning}")
            # A file that would not load, or would score differently, never gets its name.
            detector = Detector(draft, narrowed.registry, request.device, batch_size)
    detector.path = path
    return detector


def _narrowed(spec: Spec, model: str | None) -> Spec:
    """One model and seed, and only the sets that a detector depends on."""
    if CALIBRATION not in spec.sets:
        raise UserError(
            "The threshold comes from `id.calibration`, which the spec lacks. Add ID data there that neither "
            "id.train nor id.val holds; `part` cuts one data set into disjoint pieces."
        )
    models = [entry for entry in spec.models if model in (None, entry.name)]
    if len(models) != 1:
        problem = f"No model '{model}' has this postprocessor" if model else "The spec has several models: add --model"
        raise UserError(f"{problem}. {suggest(model or '', (entry.name for entry in spec.models))}")
    if broken := models[0].broken or models[0].methods[0].broken:
        raise UserError(broken)
    # The test sets decide what `drop_shared` leaves of the tuning set, and so which values are chosen.
    whole = any(entry.drop_shared for entry in spec.sets.values())
    sets = {key: entry for key, entry in spec.sets.items() if whole or key in (*FITTED_ON, CALIBRATION, TEST)}
    return replace(spec, sets=sets, models=models, seeds=spec.seeds[:1])


def _checked_plan(spec: Spec, keep: float) -> Plan:
    plan = make_plan(spec)
    for key, error in plan.missing.items():
        raise DataError(f"{key}: {error}")
    conformal.rank(len(plan.sets[CALIBRATION]), keep)
    for key in FITTED_ON:
        if key in plan.sets and (shared := _shared(plan.sets[CALIBRATION], plan.sets[key])):
            raise DataError(
                f"{CALIBRATION} and {key} share {shared}, so the threshold would not hold for new data. "
                "Separate them; `part` cuts one data set into disjoint pieces."
            )
    return plan


def _shared(ours: Samples, theirs: Samples) -> str | None:
    if "units" in ours.extras and "units" in theirs.extras:
        units = np.intersect1d(ours.extras["units"].astype(str), theirs.extras["units"].astype(str))
        if len(units):
            return f"{len(units):,} patients or other units, such as '{units[0]}'"
    ours, theirs = (samples.bags.instances if samples.bags else samples for samples in (ours, theirs))
    ids = ours.ids[np.isin(ours.digests, theirs.digests)]
    return f"{len(ids):,} identical samples, such as '{ids[0]}'" if len(ids) else None


def _contents(evaluation: Evaluation, keep: float) -> tuple[dict[str, Any], dict[str, Any]]:
    bench, method = evaluation.bench, evaluation.fitted
    chain, spec = bench.chain, bench.plan.spec
    calibration = np.sort(evaluation.scores(CALIBRATION).samples)
    threshold = conformal.threshold(calibration, keep)
    form, dataset = Form.of(chain.workshop.task), spec.sets[CALIBRATION].dataset
    header = {
        "benchmark": spec.name,
        "model": spec.models[0].name,
        "postprocessor": evaluation.spec.name,
        "params": as_json(method.params, spec),
        "seed": spec.seeds[0],
        "precision": chain.hardware.precision,
        "preprocessing": chain.stages[0].extra_repr() if form.pixels and chain.stages else None,
        "keep": keep,
        "threshold": threshold,
        "kept_of_test": 100 * float(np.mean(evaluation.scores(TEST).samples >= threshold)),
        "versions": versions(),
    }
    return header, {
        "calibration": torch.from_numpy(calibration),
        "seal": vars(Seal.of(chain, method, form.witnesses())),
        "form": vars(form),
        "names": _class_names(bench),
        "model": chain.model.fresh(),
        "trained": trained_weights(chain),
        "postprocessor": method,
        "dataset": dataset.fresh() if dataset.file_suffixes else None,
    }


def _class_names(bench: Bench) -> dict[int, str]:
    return dict(enumerate(map(str, bench.class_names or ()))) | {column: name for name, column in bench.columns.items()}

"""What results record of how they were made."""

import os
import platform
import time
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from oodbench.cache.files import fingerprint
from oodbench.cache.keys import key_of
from oodbench.contract.parameters import Parameters
from oodbench.contract.plugins import Architecture
from oodbench.engine.context import Context
from oodbench.engine.folds import Plans, all_overlaps, differs, joined
from oodbench.engine.plan import Plan
from oodbench.results.results import Entry, Results, SetInfo
from oodbench.results.text import command
from oodbench.spec.spec import Spec

LIBRARIES = ("oodbench", "torch", "torchvision", "timm", "numpy", "pillow", "scikit-learn", "scipy")


def results_of(context: Context, entries: list[Entry]) -> Results:
    request, plans, spec = context.request, context.plans, context.spec
    partial = [f"--limit {request.limit}"] if request.limit else []
    partial += [f"--set {assignment}" for assignment in request.overrides]
    partial += joined(plans, lambda plan: plan.partial)
    plugins = [Path(file).name for file in request.plugins]
    asked = {"only": ",".join(request.only), "precision": request.precision, "limit": request.limit}
    asked |= {"skip-broken": request.skip_broken}
    asked |= {"skip-missing": request.skip_missing, "set": request.overrides, "plugin": plugins}  # type: ignore[dict-item]
    provenance = {
        "spec": as_json(spec.raw, spec),
        "spec_name": spec.source,
        "spec_folder": str(spec.folder),
        "data_root": str(spec.data_root),
        "plugins": plugins,
        "command": command(spec.source, asked),
        "created": datetime.now(UTC).isoformat(timespec="microseconds"),
        "device": context.hardware.name,
        "precision": request.precision,
        "versions": versions(),
        "computed": dict(context.extractor.computed),
        "seconds": context.seconds
        | {"extract": context.extractor.seconds, "total": time.perf_counter() - context.began},
    }
    sets = {key: _describe_folds(plans, key) for key in context.plan.sets}
    whole = fingerprint({key: info.fingerprint for key, info in sets.items()})
    results = Results(spec.name, whole, partial, sets, entries, joined(plans, lambda plan: plan.warnings), provenance)
    results.metrics = {name: entry.info for name, entry in spec.metrics.items()}
    results.overlaps, results.published = all_overlaps(plans), list(spec.published)
    return results


def as_json(value: Any, spec: Spec) -> Any:
    """Parameters as a spec would give them."""
    match value:
        case None | bool() | int() | float() | str():
            return value
        case Path():
            inside = value.is_relative_to(spec.folder)  # with any `..` as it was typed
            return (value.relative_to(spec.folder) if inside else Path(os.path.relpath(value, spec.folder))).as_posix()
        case Architecture():
            return value.name
        case Parameters():
            plugin, params = spec.registry.plugin_of(type(value)), as_json(value.params, spec)
            return {plugin.name: params} if plugin else params
        case dict():
            return {str(name): as_json(item, spec) for name, item in value.items()}
        case list() | tuple() | set() | frozenset():
            return [as_json(item, spec) for item in value]
    return f"<{type(value).__name__}>"


def origin(made: object, spec: Spec) -> dict[str, Any]:
    plugin = spec.registry.plugin_of(type(made))
    names = {"plugin": plugin.name, "package": plugin.package, "version": plugin.version} if plugin else {}
    return {"plugin": type(made).__name__, **names, "source": str(key_of(type(made)))}


def versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: version(name) for name in LIBRARIES}}


def _describe_folds(plans: Plans, key: str) -> SetInfo:
    if not differs(plans, key):
        return _describe_set(next(iter(plans.values())), key)
    by_seed = {seed: _describe_set(plan, key) for seed, plan in plans.items()}
    for seed, info in by_seed.items():
        if info.arrays and "units" not in info.arrays:  # a sample that several seeds test is resampled as one
            info.arrays["units"] = np.char.mod("%016x", plans[seed].sets[key].digests)
    together = fingerprint({str(seed): by_seed[seed].fingerprint for seed in sorted(by_seed)})
    count = round(np.mean([info.count for info in by_seed.values()]))
    return replace(next(iter(by_seed.values())), count=count, fingerprint=together, arrays={}, by_seed=by_seed)


def _describe_set(plan: Plan, key: str) -> SetInfo:
    entry, samples = plan.spec.sets[key], plan.sets[key]
    plugin = plan.spec.registry.plugin_of(type(entry.dataset))
    given = entry.raw if isinstance(entry.raw, dict) else {"dataset": plugin.name if plugin else entry.raw}
    chosen = entry.dataset.cap is not None or entry.dataset.part is not None
    params = as_json({**given, "seed": entry.dataset.seed} if chosen else given, plan.spec)
    info = SetInfo(key, entry.role, entry.name, entry.group, len(samples), samples.fingerprint, params)
    if key in plan.scored:
        info.arrays["ids"] = samples.ids.astype(str)
        if samples.classes_present:
            info.arrays["labels"] = np.array([*samples.classes, ""])[samples.labels]
        if "units" in samples.extras:
            info.arrays["units"] = samples.extras["units"].astype(str)
        if bags := samples.bags:
            ids, extras = bags.instances.ids, bags.instances.extras
            info.arrays["offsets"] = bags.offsets
            info.arrays["instance_ids"] = (ids.astype(str) if ids.dtype == object else ids)[bags.members]
            info.arrays.update({name: extras[name][bags.members] for name in ("foreign", "coords") if name in extras})
    return info

"""What results record of how they were made."""

from __future__ import annotations

import os
import platform
from pathlib import Path
from typing import TYPE_CHECKING, Any

import oodbench
from oodbench.caching.code import version_of
from oodbench.contract.plugins import Parameters
from oodbench.reporting.results import SetInfo

if TYPE_CHECKING:
    from oodbench.running.plan import Plan
    from oodbench.specs.spec import Spec

LIBRARIES = ("torch", "torchvision", "timm", "numpy", "pillow", "scikit-learn", "scipy")


def as_json(value: Any, spec: Spec) -> Any:
    """Parameters as a spec would give them."""
    match value:
        case None | bool() | int() | float() | str():
            return value
        case Path():
            return Path(os.path.relpath(value, spec.folder)).as_posix()
        case Parameters():
            offer = spec.registry.offer_of(type(value))
            params = as_json(value.params, spec)
            return {offer.name: params} if offer else params
        case dict():
            return {str(name): as_json(item, spec) for name, item in value.items()}
        case list() | tuple() | set() | frozenset():
            return [as_json(item, spec) for item in value]
    return f"<{type(value).__name__}>"


def versions() -> dict[str, str]:
    return {
        "oodbench": oodbench.__version__,
        "python": platform.python_version(),
        **{n: version_of(n) for n in LIBRARIES},
    }


def describe_sets(plan: Plan) -> dict[str, SetInfo]:
    described = {}
    for key, samples in plan.sets.items():
        entry = plan.spec.sets[key]
        offer = plan.spec.registry.offer_of(type(entry.dataset))
        given = entry.raw if isinstance(entry.raw, dict) else {"dataset": offer.name if offer else entry.raw}
        chosen = entry.dataset.cap is not None or entry.dataset.part is not None
        params = as_json({**given, "seed": entry.dataset.seed} if chosen else given, plan.spec)
        info = described[key] = SetInfo(
            key, entry.role, entry.name, entry.group, len(samples), samples.fingerprint, params
        )
        if key not in plan.tested:
            continue
        info.arrays["ids"] = samples.ids.astype(str)
        if "units" in samples.extras:
            info.arrays["units"] = samples.extras["units"].astype(str)
        if bags := samples.bags:
            ids, extras = bags.instances.ids, bags.instances.extras
            info.arrays["offsets"] = bags.offsets
            info.arrays["instance_ids"] = (ids.astype(str) if ids.dtype == object else ids)[bags.members]
            info.arrays.update({name: extras[name][bags.members] for name in ("foreign", "coords") if name in extras})
    return described

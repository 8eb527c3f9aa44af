"""Opening a spec's data sets, and finding what is missing or wrong before any work starts."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from oodbench import progress
from oodbench.caching.cache import key_of
from oodbench.caching.files import watch
from oodbench.contract.plugins import Model, Parameters
from oodbench.data.samples import Samples
from oodbench.data.selection import select
from oodbench.errors import DataError, MissingError, UserError
from oodbench.running.overlaps import TESTED, drop_shared, find_overlaps
from oodbench.specs.building import nested
from oodbench.specs.registry import explain
from oodbench.specs.spec import SetSpec, Spec


@dataclass
class Plan:
    spec: Spec
    sets: dict[str, Samples] = field(default_factory=dict)  # those that are there, by key
    missing: dict[str, MissingError] = field(default_factory=dict)  # by a set's key, or "models.NAME"
    warnings: list[str] = field(default_factory=list)

    @property
    def tested(self) -> list[str]:
        """The keys of the sets that are scored, `id.test` first."""
        return [key for key in self.sets if self.spec.sets[key].role in TESTED]

    @property
    def id_sets(self) -> list[Samples]:
        return [self.sets[key] for key in ("id.test", "id.train", "id.val") if key in self.sets]

    @property
    def tunable(self) -> bool:
        return "tuning" in self.sets and "id.val" in self.sets

    @property
    def runnable(self) -> bool:
        has_model = any(f"models.{model.name}" not in self.missing for model in self.spec.models)
        return has_model and "id.test" in self.sets and any(self.spec.sets[key].role == "ood" for key in self.sets)

    @property
    def fingerprint(self) -> str:
        return key_of({key: samples.fingerprint for key, samples in self.sets.items()})

    def refuse_missing(self, skip_missing: bool) -> None:
        if self.missing and not (skip_missing and self.runnable):
            raise UserError(self._missing_message())

    def _missing_message(self) -> str:
        lines = [f"  {key}: {error}" for key, error in self.missing.items()]
        step = (
            "Add --skip-missing to run without them."
            if self.runnable
            else "A run needs id.test, an OOD set and a model."
        )
        return "\n".join(
            [f"{len(lines)} missing (the data root is {self.spec.data_root}; see --data-root):", *lines, step]
        )


def make_plan(spec: Spec, limit: int | None = None) -> Plan:
    plan = Plan(spec)
    watch(*(path for plugin in spec.plugins() for path in _paths(plugin)))
    with progress.bar("Reading the data sets", len(spec.sets), "sets") as advance:
        for key, entry in spec.sets.items():
            try:
                with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
                    plan.sets[key] = _open(entry, spec, limit)
                plan.warnings += dict.fromkeys(f"{key}: {w.message}" for w in caught or () if w.category is UserWarning)
            except MissingError as error:
                plan.missing[key] = error
            advance(1)
    for model in spec.models:
        for plugin in nested(dict(model.by_seed)):
            for path in (path for path in _paths(plugin) if not path.exists()):
                absent = MissingError("A file of the model", path, getattr(plugin, "remedy", Model.remedy))
                plan.missing.setdefault(f"models.{model.name}", absent)
    _refuse_mixed(plan.sets, spec)
    plan.warnings += [
        *spec.registry.complaints(),
        *drop_shared(spec.sets, plan.sets),
        *find_overlaps(spec.sets, plan.sets),
    ]
    return plan


def _paths(plugin: object) -> list[Path]:
    if not isinstance(plugin, Parameters):
        return []
    values = [value for name, value in plugin.params.items() if name not in plugin.unwatched]
    items = (item for value in values for item in (value if isinstance(value, list | tuple) else [value]))
    return [item for item in items if isinstance(item, Path)]


def _open(entry: SetSpec, spec: Spec, limit: int | None) -> Samples:
    try:
        samples = select(entry.dataset.open(spec.data_root), None, None, limit, seed=0)
        if not len(samples):
            raise DataError("it holds no samples. Check its path, `classes` and `part`.")
        samples.fingerprint  # noqa: B018 (reads the files, so that their faults show now)
    except MissingError:
        raise
    except UserError as error:
        raise DataError(f"{entry.key}: {error}") from error
    except OSError as error:
        if isinstance(error, FileNotFoundError) and error.filename:
            raise MissingError("A file", Path(error.filename)) from error
        raise
    except Exception as error:
        offer = spec.registry.offer_of(type(entry.dataset))
        source = f"the data set '{offer.name}' from {offer.package}" if offer else type(entry.dataset).__name__
        raise DataError(f"{entry.key}: {source} failed: {explain(error)}") from error
    return samples


def _refuse_mixed(sets: Mapping[str, Samples], spec: Spec) -> None:
    """All sets go through the same models, so they must be of one kind and width."""

    def described(key: str) -> str:
        samples = sets[key]
        shapes = (samples.bags.instances if samples.bags else samples).source.shapes
        content = ", ".join(f"{name} of width {'×'.join(map(str, shape))}" for name, shape in shapes.items())
        files = "".join(f" ({path})" for path in _paths(spec.sets[key].dataset)[:1])
        return f"{key}{files} holds {'bags of ' if samples.bags else ''}{content or 'images'}"

    first = "id.test" if "id.test" in sets else next(iter(sets), "")
    for key, samples in sets.items():
        ours, theirs = ((s.bags.instances if s.bags else s).source.shapes for s in (sets[first], samples))
        common = ours.keys() & theirs.keys()
        unlike = any(ours[name] != theirs[name] for name in common) or (not common and (ours or theirs))
        if unlike or bool(samples.bags) != bool(sets[first].bags):
            raise DataError(f"{described(key)}, but {described(first)}. They must be alike.")
    encoders = {name: key for key, samples in sets.items() for name in samples.extras.get("encoder", ()) if name}
    if len(encoders) > 1:
        found = ", but ".join(f"{key} holds features from {name}" for name, key in list(encoders.items())[:2])
        raise DataError(f"{found}. Extract all sets with one encoder.")

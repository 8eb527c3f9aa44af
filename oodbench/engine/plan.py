"""Opening a spec's data sets, and finding what is missing or wrong before any work starts."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from oodbench import progress
from oodbench.cache.dependencies import watch
from oodbench.cache.files import fingerprint
from oodbench.cache.libraries import is_library_file
from oodbench.contract.parameters import Parameters, nested
from oodbench.contract.plugins import Model
from oodbench.data.samples import Samples
from oodbench.data.selection import select
from oodbench.engine.overlaps import TESTED, drop_shared, find_overlaps
from oodbench.errors import FAILURES, DataError, MissingError, UserError, explain
from oodbench.spec.spec import SetSpec, Spec

NEEDED = "A run needs id.test, an OOD set and a model."


@dataclass
class Plan:
    spec: Spec
    sets: dict[str, Samples] = field(default_factory=dict)  # those that are there, by key
    missing: dict[str, MissingError] = field(default_factory=dict)  # by a set's key, or "models.NAME"
    warnings: list[str] = field(default_factory=list)

    @property
    def scored(self) -> list[str]:
        roles = ("test", "calibration") if self.spec.exporting else TESTED
        return [key for key in self.sets if self.spec.sets[key].role in roles]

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
        return fingerprint({key: samples.fingerprint for key, samples in self.sets.items()})

    def warn(self, *warnings: str) -> None:
        self.warnings += [warning for warning in dict.fromkeys(warnings) if warning not in self.warnings]

    @contextmanager
    def noting_warnings(self, key: str) -> Iterator[None]:
        """What plugins warn of inside goes into the results. A library's own warnings do not."""
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
            yield
        own = (w for w in caught or () if w.category is UserWarning and not is_library_file(w.filename))
        self.warn(*(f"{key}: {warning.message}" for warning in own))

    def refuse_missing(self, skip_missing: bool) -> None:
        if self.missing and not (skip_missing and self.runnable):
            head = f"{len(self.missing)} missing (the data root is {self.spec.data_root}; see --data-root):"
            lines = (f"  {key}: {error}" for key, error in self.missing.items())
            step = "Add --skip-missing to run without them." if self.runnable else NEEDED
            raise UserError("\n".join([head, *lines, step]))


def make_plan(spec: Spec, limit: int | None = None) -> Plan:
    plan = Plan(spec)
    watch(*(path for plugin in spec.plugins() for path in plugin.paths()))
    with progress.bar("Reading the data sets", len(spec.sets), "sets") as advance:
        for key, entry in spec.sets.items():
            try:
                with plan.noting_warnings(key):
                    plan.sets[key] = _open(entry, spec, limit)
            except MissingError as error:
                plan.missing[key] = error
            advance(1)
    for model in spec.models:
        for plugin in (value for value in nested(dict(model.by_seed)) if isinstance(value, Parameters)):
            for path in (path for path in plugin.paths() if not path.exists()):
                absent = MissingError("A file of the model", path, getattr(plugin, "remedy", Model.remedy))
                plan.missing.setdefault(f"models.{model.name}", absent)
    _refuse_mixed(plan.sets, spec)
    plan.warnings += [*spec.registry.complaints(), *drop_shared(spec, plan.sets), *find_overlaps(spec, plan.sets)]
    return plan


def _open(entry: SetSpec, spec: Spec, limit: int | None) -> Samples:
    try:
        samples = select(entry.dataset.open(spec.data_root), None, None, limit, seed=0)
        if not len(samples):
            raise DataError("it holds no samples. Check its path, `classes` and `part`.")
        samples.read_digests()
    except MissingError:
        raise
    except UserError as error:
        raise DataError(f"{entry.key}: {error}") from error
    except OSError as error:
        if isinstance(error, FileNotFoundError) and error.filename:
            raise MissingError("A file", Path(error.filename)) from error
        raise
    except FAILURES as error:
        raise DataError(
            f"{entry.key}: the data set {spec.registry.blame(entry.dataset)} failed: {explain(error)}"
        ) from error
    return samples


def _refuse_mixed(sets: Mapping[str, Samples], spec: Spec) -> None:
    """All sets go through the same models, so they must be of one kind and width."""
    first = "id.test" if "id.test" in sets else next(iter(sets), "")
    for key, samples in sets.items():
        ours, theirs = sets[first].instances.source.shapes, samples.instances.source.shapes
        common = ours.keys() & theirs.keys()
        unlike = any(ours[name] != theirs[name] for name in common) or (not common and (ours or theirs))
        kinds = {each.instances.source.kind for each in (sets[first], samples)} - {""}
        if unlike or len(kinds) > 1 or bool(samples.bags) != bool(sets[first].bags):
            files = "".join(f" ({path})" for path in spec.sets[key].dataset.paths()[:1])
            raise DataError(
                f"{key}{files} holds {samples.content}, but {first} {sets[first].content}. They must be alike."
            )
    encoders = {name: key for key, samples in sets.items() for name in samples.extras.get("encoder", ()) if name}
    if len(encoders) > 1:
        found = ", but ".join(f"{key} holds features from {name}" for name, key in list(encoders.items())[:2])
        raise DataError(f"{found}. Extract all sets with one encoder.")

"""Opening a spec's data sets, and finding what is missing or wrong before any work starts."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from oodbench import progress
from oodbench.cache.dependencies import watch
from oodbench.cache.libraries import is_library_file
from oodbench.contract.parameters import Parameters, nested
from oodbench.contract.plugins import Model
from oodbench.data.samples import Samples
from oodbench.data.selection import select
from oodbench.engine.overlaps import TESTED, drop_shared, find_overlaps
from oodbench.engine.screening import listing, sources_of, without_broken, without_outliers
from oodbench.errors import FAILURES, DataError, MissingError, UserError, explain
from oodbench.spec.spec import SetSpec, Spec

NEEDED = "A run needs id.test, an OOD set and a model."


@dataclass
class Plan:
    spec: Spec
    sets: dict[str, Samples] = field(default_factory=dict)  # those that are there, by key
    missing: dict[str, MissingError] = field(default_factory=dict)  # by a set's key, or "models.NAME"
    warnings: list[str] = field(default_factory=list)
    broken: dict[str, list[str]] = field(default_factory=dict)  # what is wrong with the files that a set was cleared of

    @property
    def partial(self) -> list[str]:
        """Why the sets are less than the spec asks for."""
        cleared = [f"{key} is without {len(faults):,} broken file(s)" for key, faults in self.broken.items()]
        return [*(f"{key} is missing" for key in self.missing), *cleared]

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

    def warn(self, *warnings: str) -> None:
        self.warnings += [warning for warning in dict.fromkeys(warnings) if warning not in self.warnings]

    @contextmanager
    def noting_warnings(self, key: str) -> Iterator[None]:
        """What plugins warn of inside goes into the results. A library's own warnings do not."""
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
            yield
        own = (w for w in caught or () if w.category is UserWarning and not is_library_file(w.filename))
        self.warn(*(f"{key}: {warning.message}" for warning in own))

    def clear(self, key: str, samples: Samples) -> Samples:
        """A set without its broken files. It reads every one, unless the cache knows them."""
        whole, faults = without_broken(samples)
        if faults:
            self.broken[key] = [*self.broken.get(key, ()), *faults]
        if not len(whole):
            raise DataError(f"{key}: {faults[0]}") if len(faults) == 1 else listing(self.broken, "Nothing is left.")
        return whole

    def settle_broken(self, skip_broken: bool, known: bool = False) -> None:
        """Leave out all broken files, or else list them all, if one is `known` or was met in opening the sets."""
        if skip_broken or known or self.broken:
            self.sets = {key: self.clear(key, samples) for key, samples in self.sets.items()}
        if self.broken and not skip_broken:
            step = "" if self.spec.exporting else "Add --skip-broken to run without them; the run is then partial."
            raise listing(self.broken, step)
        self.warn(*(f"{key}: left out: {fault}" for key, faults in self.broken.items() for fault in faults))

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
                    plan.sets[key] = _digested(plan, key, _open(entry, spec, limit, plan.sets))
            except MissingError as error:
                plan.missing[key] = error
            advance(1)
    offered = {spec.data_root / download.provides for download in spec.downloads}
    for model in spec.models:
        for plugin in (value for value in nested(dict(model.by_seed)) if isinstance(value, Parameters)):
            for path in (path for path in plugin.paths() if not path.exists()):
                remedy = "`oodbench fetch` brings it." if path in offered else getattr(plugin, "remedy", Model.remedy)
                absent = MissingError("A file of the model", path, remedy)
                plan.missing.setdefault(f"models.{model.name}", absent)
    _refuse_mixed(plan.sets, spec)
    plan.warnings += [*spec.registry.complaints(), *drop_shared(spec, plan.sets), *find_overlaps(spec, plan.sets)]
    return plan


def _open(entry: SetSpec, spec: Spec, limit: int | None, earlier: Mapping[str, Samples]) -> Samples:
    with _blaming(entry, spec):
        samples = entry.dataset.open(spec.data_root)
        samples = select(without_outliers(samples) if entry.key.startswith("id.") else samples, None, None, limit, 0)
        if not len(samples):
            raise DataError("it holds no samples. Check its path, `classes` and `part`.")
        others = [source for each in earlier.values() for source in sources_of(each)]
        for source in sources_of(samples):
            source.conform(others)
    return samples


def _digested(plan: Plan, key: str, samples: Samples) -> Samples:
    try:
        with _blaming(plan.spec.sets[key], plan.spec):
            samples.read_digests()
    except MissingError:
        raise
    except DataError:
        if (whole := plan.clear(key, samples)) is samples:
            raise
        return _digested(plan, key, whole)
    return samples


@contextmanager
def _blaming(entry: SetSpec, spec: Spec) -> Iterator[None]:
    try:
        yield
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

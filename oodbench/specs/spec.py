"""A benchmark's spec, checked and with its plugins made."""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

from oodbench.contract.plugins import Dataset, Model, Postprocessor
from oodbench.errors import SpecError, suggest
from oodbench.reporting.results import Role
from oodbench.specs.building import SEED, Builder, annotations_of, is_scalar, nested
from oodbench.specs.catalogue import data_root_at, find_spec_file
from oodbench.specs.document import Document, Place
from oodbench.specs.overrides import override
from oodbench.specs.registry import BrokenPlugin, Registry

MAX_GRID = 10_000
MAX_SEEDS = 1_000
KEYS = ("name", "description", "id", "ood", "tuning", "models", "postprocessors", "seeds")
ID_ROLES: tuple[Role, ...] = ("train", "val", "calibration", "test")


@dataclass(frozen=True)
class SetSpec:
    key: str
    role: Role
    name: str
    group: str | None
    dataset: Dataset
    raw: Any
    drop_shared: bool = False  # for `tuning`: leave out what other sets hold too, instead of refusing it


@dataclass(frozen=True)
class MethodSpec:
    name: str
    method: Postprocessor | None  # with the values that the spec fixes; None if its plugin is `broken`
    fixed: frozenset[str] = frozenset()
    grid: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # the spec's own
    broken: str = ""

    def points(self, tuning: bool) -> list[dict[str, Any]]:
        """The grid to search, the first parameter varying fastest. It is empty if there is nothing to choose."""
        own = self.method.grid if self.method and tuning else {}
        grid = {**{name: values for name, values in own.items() if name not in self.fixed}, **self.grid}
        combinations = itertools.product(*reversed(grid.values())) if grid else ()
        return [dict(zip(grid, reversed(values), strict=True)) for values in combinations]


@dataclass(frozen=True)
class ModelSpec:
    name: str
    by_seed: Mapping[int, Model]  # one entry unless a path holds {seed}; none if its plugin is `broken`
    methods: Sequence[MethodSpec]
    raw: Any
    expected_accuracy: float | None = None
    broken: str = ""

    def at(self, seed: int) -> Model:
        return self.by_seed.get(seed) or next(iter(self.by_seed.values()))


@dataclass(frozen=True)
class Spec:
    name: str
    sets: Mapping[str, SetSpec]
    models: Sequence[ModelSpec]
    seeds: Sequence[int]
    data_root: Path
    folder: Path
    raw: dict[str, Any]
    registry: Registry

    def plugins(self) -> list[Any]:
        """Every plugin and parameter value in it, however deep."""
        roots: list[Any] = [entry.dataset for entry in self.sets.values()]
        for model in self.models:
            roots += [*model.by_seed.values(), *(method.method for method in model.methods)]
        return list(nested(roots))


def load_spec(
    source: str | os.PathLike[str] | Mapping[str, Any],
    overrides: Iterable[str] = (),
    data_root: str | Path | None = None,
    plugins: Iterable[str | Path] | Registry = (),
    only: Sequence[str] = (),
    folder: Path | None = None,
) -> Spec:
    """`source` is a path, the name of a shipped spec, or a mapping, whose relative paths start at `folder`."""
    registry = plugins if isinstance(plugins, Registry) else Registry(plugins)
    if isinstance(source, Mapping):
        document, folder, name = Document.of(source), folder or Path.cwd(), "benchmark"
    else:
        path = find_spec_file(source, registry)
        document, folder, name = Document.read(path), path.absolute().parent, path.stem
    for assignment in overrides:
        override(document, assignment)
    build = Builder(document, registry, folder, data_root_at(data_root))
    raw = build.mapping(document.data, (), KEYS, "one with the keys id, ood, models and postprocessors")
    for key in ("id", "ood", "models"):
        if not raw.get(key):
            raise document.error((key,) if key in raw else (), f"the spec needs `{key}`, with at least one entry.")
    name = build.value(str | None, raw.get("name"), ("name",)) or name
    seeds, sets = _seeds(build, raw.get("seeds", [0])), _sets(build, raw)
    models = _models(build, raw, seeds, only, tunable="tuning" in sets)
    return Spec(name, sets, models, seeds, build.data_root, folder, raw, registry)


def _seeds(build: Builder, raw: Any) -> list[int]:
    seeds: list[int] = build.value(list[int], raw if isinstance(raw, list) else [raw], ("seeds",))
    if not 0 < len(set(seeds)) == len(seeds) <= MAX_SEEDS or not all(0 <= seed < 2**32 for seed in seeds):
        raise build.document.error(("seeds",), f"must list 1 to {MAX_SEEDS:,} different numbers from 0 to 2^32 - 1.")
    return seeds


def _sets(build: Builder, raw: dict[str, Any]) -> dict[str, SetSpec]:
    sets: dict[str, SetSpec] = {}

    def add(role: Role, entry: Any, *place: str) -> None:
        key, group = ".".join(place), place[1] if role == "ood" else None
        if key in sets or (role == "ood" and any(s.role == "ood" and s.name == place[-1] for s in sets.values())):
            raise build.document.error(place, "another set has this name. Rename one.")
        sets[key] = SetSpec(key, role, place[-1], group, build.plugin(Dataset, entry, place), entry)

    def named(entries: Any, *place: str) -> dict[str, Any]:
        if not build.mapping(entries, place, example="{NAME: {dataset: ...}}") or "dataset" in entries:
            raise build.document.error(place, f"needs named data sets, as in {place[-1]}: {{NAME: {{dataset: ...}}}}.")
        return entries  # type: ignore[no-any-return]

    ids = build.mapping(raw["id"], ("id",), (*ID_ROLES, "shifted"), "{test: {dataset: ...}}")
    if ids.get("test") is None:
        raise build.document.error(("id",), "needs `test`.")
    for role in ID_ROLES:
        if ids.get(role) is not None:
            add(role, ids[role], "id", role)
    for name, entry in named(ids["shifted"], "id", "shifted").items() if ids.get("shifted") else ():
        add("shifted", entry, "id", "shifted", name)
    if raw.get("tuning") is not None:
        if "id.val" not in sets:
            raise build.document.error(("tuning",), "is compared with `id.val`, which the spec lacks. Add it.")
        entry = dict(raw["tuning"]) if isinstance(raw["tuning"], dict) else raw["tuning"]
        drop = entry.pop("drop_shared", False) if isinstance(entry, dict) else False
        add("tuning", entry, "tuning")
        sets["tuning"] = replace(sets["tuning"], drop_shared=build.value(bool, drop, ("tuning", "drop_shared")))
    for group, entries in build.mapping(raw["ood"], ("ood",), example="{GROUP: {NAME: {dataset: ...}}}").items():
        for name, entry in named(entries, "ood", group).items():
            add("ood", entry, "ood", group, name)
    return sets


def _models(
    build: Builder, raw: dict[str, Any], seeds: list[int], only: Sequence[str], tunable: bool
) -> list[ModelSpec]:
    from pydantic import Field

    entries = build.mapping(raw["models"], ("models",), example="{NAME: {model: ...}}")
    if isinstance(entries.get("model"), str):
        raise build.document.error(("models",), "needs named models, as in models: {NAME: {model: ...}}.")
    common = _methods(build, raw["postprocessors"], ("postprocessors",), tunable) if "postprocessors" in raw else None
    models = []
    for name, entry in entries.items():
        place = ("models", name)
        entry = dict(entry) if isinstance(entry, dict) else {"model": entry}
        own = entry.pop("postprocessors", None)
        methods = common if own is None else _methods(build, own, (*place, "postprocessors"), tunable)
        if methods is None:
            raise build.document.error((), "the spec needs `postprocessors`: a list of names, or the word all.")
        percent = Annotated[float, Field(ge=0, le=100)] | None
        expected = build.value(percent, entry.pop("expected_accuracy", None), (*place, "expected_accuracy"))
        given = entry["model"] if isinstance(entry.get("model"), Model) else entry
        varies = any(isinstance(value, str) and SEED in value for value in nested(entry))
        try:
            by_seed = {
                seed: replace(build, seed=seed).plugin(Model, given, place) for seed in seeds[: None if varies else 1]
            }
            models.append(ModelSpec(name, by_seed, methods, given, expected))
        except BrokenPlugin as error:
            models.append(ModelSpec(name, {}, methods, given, broken=str(error)))
    return _restrict(build, models, only) if only else models


def _restrict(build: Builder, models: list[ModelSpec], only: Sequence[str]) -> list[ModelSpec]:
    """Keep the named methods. One that the spec does not list is added to every model, on its defaults."""
    listed = {method.name for model in models for method in model.methods}
    known = listed | set(build.registry.names("postprocessors"))
    for name in only:
        if name not in known:
            hint = " ".join([suggest(name, known), *build.registry.complaints()])
            raise SpecError(f"--only: unknown postprocessor '{name}'. {hint}")
    added = [_method(build, name, (), False) for name in dict.fromkeys(only) if name not in listed]
    kept = (replace(model, methods=[m for m in model.methods if m.name in only] + added) for model in models)
    return [model for model in kept if model.methods]


def _methods(build: Builder, raw: Any, place: Place, tunable: bool) -> list[MethodSpec]:
    entries = [raw] if isinstance(raw, str) else raw
    if not isinstance(entries, list) or not entries:
        raise build.document.error(place, "must be a list, with a dash before each name, or the word all.")
    methods: dict[str, MethodSpec] = {}
    for index, entry in enumerate(entries):
        if entry != "all":
            method = _method(build, entry, (*place, index), tunable)
            if methods.setdefault(method.name, method) is not method:
                hint = f"Name each apart, as in `{method.name}-2: {{use: {method.name}}}`."
                raise build.document.error((*place, index), f"'{method.name}' is listed twice. {hint}")
    if "all" in entries:
        everything = {name: _method(build, name, place, tunable) for name in build.registry.names("postprocessors")}
        methods = everything | methods
    return list(methods.values())


def _method(build: Builder, raw: Any, place: Place, tunable: bool) -> MethodSpec:
    ready = {type(raw).__name__.lower(): raw} if isinstance(raw, Postprocessor) else raw
    if isinstance(ready, dict) and len(ready) == 1 and isinstance(made := next(iter(ready.values())), Postprocessor):
        return MethodSpec(next(iter(ready)), made, frozenset(made.params))
    name, given, place = build.method(raw, place)
    use, registry = str(given.pop("use", name)), build.registry
    if registry.broken and not get_close_matches(use, registry.names("postprocessors"), cutoff=0.85):
        return MethodSpec(name, None, broken=" ".join([f"'{use}' was not found.", *registry.complaints()]))
    try:
        plugin = build.offer("postprocessors", use, place).load()
        build.mapping(given, place, [*plugin.parameter_names(), "use"])
        choices = {
            key: _choices(build, annotations_of(plugin)[key], value, (*place, key)) for key, value in given.items()
        }
        grid = {key: values for key, values in choices.items() if len(values) > 1}
        if grid and not tunable:
            message = "a list is a grid, which needs `tuning` and `id.val` in the spec. Add them, or give one value."
            raise build.document.error((*place, next(iter(grid))), message)
        size = math.prod(len(values) for values in {**plugin.grid, **choices}.values())
        if tunable and size > MAX_GRID:
            raise build.document.error(place, f"its grid of {size:,} points is over the limit of {MAX_GRID:,}.")
        method = build.construct(plugin, {key: values[0] for key, values in choices.items()}, place)
    except BrokenPlugin as error:
        return MethodSpec(name, None, broken=str(error))
    return MethodSpec(name, method, frozenset(given), grid)


def _choices(build: Builder, annotation: Any, raw: Any, place: Place) -> list[Any]:
    if not (isinstance(raw, list) and is_scalar(annotation)):
        return [build.value(annotation, raw, place)]
    if not 0 < len(raw) <= MAX_GRID:
        raise build.document.error(place, f"a grid has 1 to {MAX_GRID:,} values.")
    return list(dict.fromkeys(build.value(annotation, item, (*place, index)) for index, item in enumerate(raw)))

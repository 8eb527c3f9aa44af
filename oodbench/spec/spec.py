"""A benchmark's spec, checked and with its plugins made."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from oodbench.cache.files import StrPath
from oodbench.contract.parameters import Parameters, nested
from oodbench.contract.plugins import Dataset, Download, Model, Postprocessor
from oodbench.errors import BrokenPlugin, SpecError, suggest
from oodbench.results.results import PublishedFigure, Role
from oodbench.spec.catalogue import data_root_at, find_spec_file
from oodbench.spec.document import Document, Place
from oodbench.spec.downloads import Address, read_downloads
from oodbench.spec.metrics import MetricSpec, read_metrics
from oodbench.spec.overrides import override
from oodbench.spec.published import FigureReader, Published
from oodbench.spec.registry import Registry
from oodbench.spec.seeding import readings
from oodbench.spec.validation import Percent, SpecReader, annotations_of, is_scalar

MAX_GRID = 10_000
MAX_SEEDS = 1_000
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Seeds = Seed | Annotated[list[Seed], Field(min_length=1, max_length=MAX_SEEDS)]
# The keys of a spec that hold no data set.
NOT_DATA = ("name", "description", "models", "postprocessors", "metrics", "published", "downloads", "seeds")


class IdSets(Parameters):
    train: Dataset | None = None
    val: Dataset | None = None
    calibration: Dataset | None = None
    test: Dataset
    shifted: dict[str, Dataset] | None = None


class SpecFile(Parameters):
    """oodbench spec"""

    name: str | None = None
    description: str | None = None
    id: IdSets
    ood: Annotated[dict[str, Annotated[dict[str, Dataset], Field(min_length=1)]], Field(min_length=1)]
    tuning: Dataset | None = None
    # These three are read entry by entry, so that a broken model or method costs only its own.
    models: Annotated[dict[str, Any], Field(min_length=1)]
    postprocessors: Any = None
    metrics: Any = None
    published: Published | None = None
    downloads: dict[str, Address] | None = None
    seeds: Seeds = 0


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

    @property
    def random(self) -> bool:
        return bool(self.method and self.method.random)

    def loaded(self) -> Postprocessor:
        if self.method is None:
            raise BrokenPlugin(self.broken)
        return self.method

    def points(self, tuning: bool) -> list[dict[str, Any]]:
        """The grid to search, the first parameter varying fastest. It is empty if there is nothing to choose."""
        own = self.method.grid if self.method and tuning else {}
        grid = {**{name: values for name, values in own.items() if name not in self.fixed}, **self.grid}
        combinations = itertools.product(*reversed(grid.values())) if grid else ()
        return [dict(zip(grid, reversed(values), strict=True)) for values in combinations]


@dataclass(frozen=True)
class ModelSpec:
    name: str
    by_seed: Mapping[int, Model]  # one entry unless it follows the seed; none if its plugin is `broken`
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
    source: str  # its name on a command line, with no path of this machine
    exporting: bool = False  # only `id.calibration` and `id.test` are scored then
    metrics: Mapping[str, MetricSpec] = field(default_factory=dict)
    published: Sequence[PublishedFigure] = ()
    downloads: Sequence[Download] = ()
    # The sets under each seed, if they follow it and there are several. `sets` is then the first seed's.
    folds: Mapping[int, Mapping[str, SetSpec]] = field(default_factory=dict)

    def at(self, seed: int) -> "Spec":
        """The spec narrowed to one of its seeds."""
        return replace(self, seeds=[seed], sets=self.folds.get(seed, self.sets), folds={})

    def plugins(self) -> list[Parameters]:
        """Every plugin in it, however deep."""
        roots: list[Any] = [entry.dataset for sets in (self.sets, *self.folds.values()) for entry in sets.values()]
        roots += [entry.metric for entry in self.metrics.values()]
        for model in self.models:
            roots += [*model.by_seed.values(), *(method.method for method in model.methods)]
        return [value for value in nested(roots) if isinstance(value, Parameters)]


def load_spec(
    source: StrPath | Mapping[str, Any],
    overrides: Iterable[str] = (),
    data_root: StrPath | None = None,
    plugins: Iterable[StrPath] = (),
    only: Sequence[str] = (),
) -> Spec:
    """`source` is a path, the name of a shipped spec, or a mapping."""
    registry = Registry(plugins)
    if isinstance(source, Mapping):
        document, folder, stem, called = Document.of(source), Path.cwd(), "benchmark", "SPEC"
    else:
        path, called = find_spec_file(source, registry)
        document, folder, stem = Document.read(path), path.absolute().parent, path.stem
    for assignment in overrides:
        override(document, assignment)
    reader = SpecReader(document, registry, folder, data_root_at(data_root))
    raw = reader.mapping(document.data, (), example="one with the keys id, ood, models and postprocessors")
    _refuse_unnamed(document, raw)
    seeds = reader.read(Seeds, raw.get("seeds", 0), ("seeds",))
    seeds = seeds if isinstance(seeds, list) else [seeds]
    if len(set(seeds)) < len(seeds):
        raise document.error(("seeds",), "must list different numbers.")
    data = {key: value for key, value in raw.items() if key not in NOT_DATA}
    read = {seed: _file(reader, raw | own) for seed, own in readings(document, data, (), seeds).items()}
    file, sets = read[seeds[0]]
    folds = {seed: own for seed, (_, own) in read.items() if len(read) > 1}
    for key in (key for own in folds.values() for key in own.keys() ^ sets.keys()):
        raise document.error((), f"{key} is there under some seeds only. Every seed needs sets of the same names.")
    models = _models(reader, raw, seeds, tunable="tuning" in sets)
    metrics = read_metrics(reader, raw.get("metrics"))
    published = _published(reader, file, models, metrics)
    models = _restrict(reader, models, only) if only else models
    spec = Spec(file.name or stem, sets, models, seeds, reader.data_root, folder, raw, registry, called)
    downloads = read_downloads(document, file.downloads or {})
    return replace(spec, metrics=metrics, published=published, downloads=downloads, folds=folds)


def _file(reader: SpecReader, raw: dict[str, Any]) -> tuple[SpecFile, dict[str, SetSpec]]:
    tuning = dict(raw["tuning"]) if isinstance(raw.get("tuning"), dict) else {}
    drop_shared = reader.read(bool, tuning.pop("drop_shared", False), ("tuning", "drop_shared"))
    file: SpecFile = reader.instance(SpecFile, raw | ({"tuning": tuning} if tuning else {}), ())
    return file, _sets(replace(reader.document, data=raw), file, drop_shared)


def _published(
    reader: SpecReader, file: SpecFile, models: list[ModelSpec], metrics: Mapping[str, MetricSpec]
) -> list[PublishedFigure]:
    methods = {model.name: [method.name for method in model.methods] for model in models}
    figures = FigureReader(reader, methods, file.ood, {name: entry.info for name, entry in metrics.items()})
    return list(figures.read(file.published)) if file.published else []


def _refuse_unnamed(document: Document, raw: dict[str, Any]) -> None:
    """A level of names is easily left out."""
    groups = raw["ood"] if isinstance(raw.get("ood"), dict) else {}
    levels: dict[Place, Any] = {("ood", name): entries for name, entries in groups.items()}
    levels |= {
        ("id", "shifted"): isinstance(raw.get("id"), dict) and raw["id"].get("shifted"),
        ("models",): raw.get("models"),
    }
    for place, entries in levels.items():
        word, nouns = ("model", "models") if place == ("models",) else ("dataset", "data sets")
        if isinstance(entries, dict) and isinstance(entries.get(word), str):
            raise document.error(place, f"needs named {nouns}, as in {place[-1]}: {{NAME: {{{word}: ...}}}}.")


def _sets(document: Document, file: SpecFile, drop_shared: bool) -> dict[str, SetSpec]:
    if file.tuning and not file.id.val:
        raise document.error(("tuning",), "is compared with `id.val`, which the spec lacks. Add it.")
    found: list[tuple[Any, tuple[str, ...], Any]] = [
        (role, ("id", role), each) for role, each in file.id.params.items()
    ]
    found += [("shifted", ("id", "shifted", name), each) for name, each in (file.id.shifted or {}).items()]
    found += [("tuning", ("tuning",), file.tuning)]
    found += [("ood", ("ood", group, name), each) for group in file.ood for name, each in file.ood[group].items()]
    sets: dict[str, SetSpec] = {}
    for role, place, dataset in (each for each in found if isinstance(each[2], Dataset)):
        key, group, raw = ".".join(place), place[1] if role == "ood" else None, reduce(getitem, place, document.data)
        if key in sets or (role == "ood" and any(s.role == "ood" and s.name == place[-1] for s in sets.values())):
            raise document.error(place, "another set has this name. Rename one.")
        sets[key] = SetSpec(key, role, place[-1], group, dataset, raw, drop_shared and role == "tuning")
    return sets


def _models(reader: SpecReader, raw: dict[str, Any], seeds: list[int], tunable: bool) -> list[ModelSpec]:
    common = _methods(reader, raw["postprocessors"], ("postprocessors",), tunable) if "postprocessors" in raw else None
    models = []
    for name, entry in raw["models"].items():
        place, entry = ("models", name), dict(entry) if isinstance(entry, dict) else {"model": entry}
        own = entry.pop("postprocessors", None)
        methods = common if own is None else _methods(reader, own, (*place, "postprocessors"), tunable)
        if methods is None:
            raise reader.document.error((), "the spec needs `postprocessors`: a list of names, or the word all.")
        expected = reader.read(Percent | None, entry.pop("expected_accuracy", None), (*place, "expected_accuracy"))
        given = entry["model"] if isinstance(entry.get("model"), Model) else entry
        entries = readings(reader.document, given, place, seeds)
        try:
            by_seed = {seed: reader.plugin(Model, own, place) for seed, own in entries.items()}
            models.append(ModelSpec(name, by_seed, methods, given, expected))
        except BrokenPlugin as error:
            models.append(ModelSpec(name, {}, methods, given, broken=str(error)))
    return models


def _restrict(reader: SpecReader, models: list[ModelSpec], only: Sequence[str]) -> list[ModelSpec]:
    """Keep the named methods. One that the spec does not list is added to every model, on its defaults."""
    listed = {method.name for model in models for method in model.methods}
    known = listed | set(reader.registry.names("postprocessors"))
    for name in only:
        if name not in known:
            hint = " ".join([suggest(name, known), *reader.registry.complaints()])
            raise SpecError(f"--only: unknown postprocessor '{name}'. {hint}")
    added = [_method(reader, name, (), False) for name in dict.fromkeys(only) if name not in listed]
    kept = (replace(model, methods=[m for m in model.methods if m.name in only] + added) for model in models)
    return [model for model in kept if model.methods]


def _methods(reader: SpecReader, raw: Any, place: Place, tunable: bool) -> list[MethodSpec]:
    entries = [raw] if isinstance(raw, str) else raw
    if not isinstance(entries, list) or not entries:
        raise reader.document.error(place, "must be a list, with a dash before each name, or the word all.")
    methods: dict[str, MethodSpec] = {}
    for index, entry in enumerate(entries):
        if entry != "all":
            method = _method(reader, entry, (*place, index), tunable)
            if methods.setdefault(method.name, method) is not method:
                hint = f"Name each apart, as in `{method.name}-2: {{use: {method.name}}}`."
                raise reader.document.error((*place, index), f"'{method.name}' is listed twice. {hint}")
    if "all" in entries:
        everything = {name: _method(reader, name, place, tunable) for name in reader.registry.names("postprocessors")}
        methods = everything | methods
    return list(methods.values())


def _method(reader: SpecReader, raw: Any, place: Place, tunable: bool) -> MethodSpec:
    ready = {type(raw).__name__.lower(): raw} if isinstance(raw, Postprocessor) else raw
    if isinstance(ready, dict) and len(ready) == 1 and isinstance(made := next(iter(ready.values())), Postprocessor):
        return MethodSpec(next(iter(ready)), made, frozenset(made.params))
    use, given, inner = reader.named(Postprocessor, raw, place)
    name, registry = raw if isinstance(raw, str) else next(iter(raw)), reader.registry
    if registry.broken and not get_close_matches(use, registry.names("postprocessors"), cutoff=0.85):
        return MethodSpec(name, None, broken=" ".join([f"'{use}' was not found.", *registry.complaints()]))
    try:
        plugin = reader.load("postprocessors", use, inner)
        hints = annotations_of(plugin)
        lists = [key for key, value in given.items() if isinstance(value, list) and is_scalar(hints.get(key))]
        choices = {key: reader.read(grid_of(hints[key]), given[key], (*inner, key)) for key in lists}
        grid = {key: list(dict.fromkeys(values)) for key, values in choices.items() if len(set(values)) > 1}
        if grid and not tunable:
            message = "a list is a grid, which needs `tuning` and `id.val` in the spec. Add them, or give one value."
            raise reader.document.error((*inner, next(iter(grid))), message)
        size = math.prod(
            len(values) for key, values in {**plugin.grid, **grid}.items() if key in grid or key not in given
        )
        if tunable and size > MAX_GRID:
            raise reader.document.error(inner, f"its grid of {size:,} points is over the limit of {MAX_GRID:,}.")
        method = reader.instance(plugin, given | {key: given[key][0] for key in lists}, inner)
    except BrokenPlugin as error:
        return MethodSpec(name, None, broken=str(error))
    return MethodSpec(name, method, frozenset(given), grid)


def grid_of(annotation: Any) -> Any:
    return Annotated[list[annotation], Field(min_length=1, max_length=MAX_GRID)]

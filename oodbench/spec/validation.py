"""From a spec's plain values to plugins. pydantic checks them, and its complaints are given a line of the file."""

import json
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from inspect import get_annotations
from operator import getitem
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NotRequired, Union, get_args, get_origin, get_type_hints

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, with_config
from typing_extensions import TypedDict  # pydantic refuses the standard one before Python 3.12

from oodbench.cache.dependencies import watch
from oodbench.contract.metric import Metric
from oodbench.contract.parameters import Parameters
from oodbench.contract.plugins import Architecture, Dataset, Model, Postprocessor
from oodbench.errors import FAILURES, BrokenPlugin, UserError, explain, suggest
from oodbench.spec.document import Document, Place
from oodbench.spec.registry import Registry, is_torch_module
from oodbench.spec.seeding import SeedNumber

DATA_ROOT = "{data_root}"
# The kind of each base class in the registry, and the key that names one in a spec.
NAMED_BY = {
    Dataset: ("datasets", "dataset"),
    Model: ("models", "model"),
    Postprocessor: ("postprocessors", "use"),
    Metric: ("metrics", "use"),
}
Percent = Annotated[float, Field(ge=0, le=100)]


def annotations_of(plugin: type[Parameters]) -> dict[str, Any]:
    """The type of each parameter. Other annotations are left alone, as they may name what is not imported."""
    found: dict[str, Any] = {}
    for base in reversed(plugin.__mro__):
        own = {name: hint for name, hint in get_annotations(base).items() if name in plugin.parameter_names()}
        scope = vars(sys.modules[base.__module__]) if base.__module__ in sys.modules else {}
        try:
            found |= get_type_hints(type("Holder", (), {"__annotations__": own}), scope, include_extras=True)
        except NameError as error:
            raise BrokenPlugin(f"A parameter of {plugin.__name__} has an unknown type: {error}") from error
    return found


def record_of(plugin: type[Parameters], annotations: dict[str, Any]) -> Any:
    """The type of a mapping of a plugin's parameters."""
    required = [name for name in plugin.parameter_names() if not hasattr(plugin, name)]
    fields = {name: hint if name in required else NotRequired[hint] for name, hint in annotations.items()}
    config = ConfigDict(extra="forbid", arbitrary_types_allowed=True, allow_inf_nan=False)
    return with_config(config)(TypedDict(plugin.__name__, fields))  # type: ignore[operator]


def is_scalar(annotation: Any) -> bool:
    if get_origin(annotation) in (Annotated, Union, UnionType):
        return all(map(is_scalar, get_args(annotation)[: 1 if get_origin(annotation) is Annotated else None]))
    return annotation in (bool, int, float, str, NoneType, Path) or get_origin(annotation) is Literal


@dataclass(frozen=True)
class SpecReader:
    document: Document
    registry: Registry
    folder: Path  # where relative paths start
    data_root: Path

    def read(self, annotation: Any, raw: Any, place: Place) -> Any:
        """What stands at a place, as a value of a type."""
        try:
            # As strict JSON, where a list is a tuple and text is a path, but `true` is no number.
            text = json.dumps(raw, default=_placeholder, allow_nan=False)
            value = TypeAdapter(annotation).validate_json(text, strict=True)
        except ValidationError as error:
            faults = [(fault, _path_within(raw, fault["loc"])) for fault in error.errors()]
        except ValueError:
            raise self.document.error(place, f"{str(raw)[:80]!r} holds what is no finite number or text.") from None
        else:
            return self._completed(value, raw, place)
        for fault, path in faults:
            if isinstance(given := reduce(getitem, path, raw), SeedNumber):
                return self.read(annotation, _with(raw, path, str(given)), place)
            typed = self.document.texts.get((*place, *path))  # `path: 1.10` is text, as it was typed
            if fault["type"] in ("string_type", "path_type") and typed and isinstance(fault["input"], int | float):
                return self.read(annotation, _with(raw, path, typed), place)
        fault, path = faults[0]
        wanted = fault["msg"].replace("Input should", "it should").replace("valid ", "").replace("array", "list")
        message = f"{str(fault['input'])[:80]!r} will not do: {wanted}."
        if fault["type"] == "missing" and isinstance(fault["loc"][-1], str):
            message = f"needs the key `{fault['loc'][-1]}`."
        elif fault["type"] == "literal_error":
            message += " " + suggest(fault["input"], re.findall(r"'(.*?)'", fault["msg"]))
        raise self.document.error((*place, *path), message)

    def mapping(self, raw: Any, place: Place, keys: Any = None, example: str = "") -> dict[str, Any]:
        """A copy of `raw`, which must be a mapping with no key outside `keys`."""
        if not isinstance(raw, dict):
            raise self.document.error(place, f"must be a mapping{f', such as {example}' if example else ''}.")
        for name in (name for name in raw if keys is not None and name not in keys):
            raise self.document.error((*place, name), f"unknown key. {suggest(name, keys)}")
        return dict(raw)

    def named(self, base: type[Parameters], raw: Any, place: Place) -> tuple[str, dict[str, Any], Place]:
        """The name of the plugin that an entry asks for, its parameters, and where those stand."""
        kind, word = NAMED_BY[base]
        if isinstance(raw, str):
            return raw, {}, place
        if word == "use":
            if not isinstance(raw, dict) or len(raw) != 1:
                raise self.document.error(place, "must be a name, or `name: {parameter: value}` with one name.")
            [(name, given)] = raw.items()
            given = self.mapping({} if given is None else given, place := (*place, name), example="{parameter: value}")
            return str(given.pop(word, name)), given, place
        if word not in (given := self.mapping(raw, place, example=f"{{{word}: NAME}}")):
            names = ", ".join(sorted(self.registry.names(kind)))
            raise self.document.error(place, f"needs the key `{word}`, one of: {names}.")
        return str(given.pop(word)), given, place

    def load(self, kind: str, name: str, place: Place) -> type[Any]:
        try:
            found = self.registry.find(kind, name)
        except UserError as error:
            raise self.document.error(place, str(error)) from None
        return found.load()

    def plugin(self, wanted: type[Parameters], raw: Any, place: Place) -> Any:
        """A data set, model, postprocessor or plain group of parameters."""
        if isinstance(raw, wanted):
            return raw
        if wanted is Model and is_torch_module(type(held := raw.get("model") if isinstance(raw, dict) else raw)):
            from oodbench.adapters.module import ModuleModel

            given = {key: value for key, value in raw.items() if key != "model"} if isinstance(raw, dict) else {}
            return self.instance(ModuleModel, given | {"name": held}, place)
        plugin = wanted
        for base in (base for base in NAMED_BY if issubclass(wanted, base)):
            name, raw, place = self.named(base, raw, place)
            if not issubclass(plugin := self.load(NAMED_BY[base][0], name, place), wanted):
                raise self.document.error(place, f"must be a kind of {wanted.__name__}.")
        return self.instance(plugin, raw, place)

    def instance(self, plugin: type[Parameters], raw: Any, place: Place) -> Any:
        given = self.mapping(raw, place, plugin.parameter_names())
        values = self.read(record_of(plugin, annotations_of(plugin)), given, place)
        try:
            return plugin(**values)
        except (ValueError, UserError) as error:
            raise self.document.error(place, str(error)) from None
        except FAILURES as error:
            raise BrokenPlugin(f"{plugin.__name__} cannot be made: {explain(error)}") from error

    def _completed(self, value: Any, raw: Any, place: Place) -> Any:
        """With each plugin made where pydantic left its class, and each path located."""
        if isinstance(value, type) and issubclass(value, Parameters):
            return self.plugin(value, raw, place)
        if value is Architecture:
            return self._architecture(raw, place)
        if isinstance(value, dict):
            return {key: self._completed(item, raw.get(str(key)), (*place, key)) for key, item in value.items()}
        if type(value) in (list, tuple):
            return type(value)(self._completed(item, raw[index], (*place, index)) for index, item in enumerate(value))
        return self._located(value) if isinstance(value, Path) else value

    def _architecture(self, raw: Any, place: Place) -> Architecture:
        if not isinstance(raw, str):
            return Architecture(getattr(raw, "__name__", type(raw).__name__), raw)
        try:
            return self.registry.architecture(raw)
        except UserError as error:
            raise self.document.error(place, f"{error} Give the file that defines it with --plugin.") from None

    def _located(self, typed: Path) -> Path:
        text = str(typed).replace("\\", "/").replace(DATA_ROOT, str(self.data_root))
        path = self.folder / os.path.expanduser(text)
        # After a link, `..` leads to what is beside its target. If nothing is there, what is beside the link is meant.
        beside = Path(os.path.normpath(path))
        if beside != path and not path.exists():
            watch(path, *[beside] * (not beside.exists()))
            return beside if beside.exists() else path
        return path


def _placeholder(held: Any) -> Any:
    """JSON cannot hold an object of a mapping, so it is taken from there again afterwards."""
    return "" if isinstance(held, Parameters) or callable(held) else held


def _path_within(raw: Any, location: Sequence[str | int]) -> Place:
    """The steps of pydantic's location that lead into `raw`, without those that name a member of a union."""
    for index, step in enumerate(location):
        if step in (raw if isinstance(raw, dict) else range(len(raw)) if isinstance(raw, list) else ()):
            return step, *_path_within(raw[step], location[index + 1 :])
    return ()


def _with(raw: Any, path: Place, value: Any) -> Any:
    if not path:
        return value
    changed = raw.copy()
    changed[path[0]] = _with(raw[path[0]], path[1:], value)
    return changed

"""From a spec's plain values to plugins with checked parameters."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from inspect import get_annotations
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from oodbench.contract.plugins import Dataset, Model, Parameters, Postprocessor
from oodbench.errors import UserError, suggest
from oodbench.specs.document import Document, Place
from oodbench.specs.registry import BrokenPlugin, Offer, Registry, explain

SEED, DATA_ROOT = "{seed}", "{data_root}"


def annotations_of(plugin: type[Parameters]) -> dict[str, Any]:
    """The type of each parameter. Other annotations are left alone, as they may name what is not imported."""
    found: dict[str, Any] = {}
    names = plugin.parameter_names()
    for base in reversed(plugin.__mro__):
        own = {name: hint for name, hint in get_annotations(base).items() if name in names}
        scope = vars(sys.modules[base.__module__]) if base.__module__ in sys.modules else {}
        try:
            found |= get_type_hints(type("Holder", (), {"__annotations__": own}), scope, include_extras=True)
        except NameError as error:
            raise BrokenPlugin(f"A parameter of {plugin.__name__} has an unknown type: {error}") from error
    return found


def alternatives(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Annotated:
        return alternatives(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [option for part in get_args(annotation) for option in alternatives(part)]
    return [annotation]


def is_scalar(annotation: Any) -> bool:
    scalars = (bool, int, float, str, NoneType, Path)
    return all(option in scalars or get_origin(option) is Literal for option in alternatives(annotation))


def nested(value: Any) -> Iterator[Any]:
    """A value, and everything in its parameters, lists and dicts."""
    yield value
    inner = value.params if isinstance(value, Parameters) else value
    for item in inner.values() if isinstance(inner, dict) else inner if isinstance(inner, list | tuple) else ():
        yield from nested(item)


def _plugin_type(annotation: Any) -> type[Parameters] | None:
    classes = (option for option in alternatives(annotation) if get_origin(option) is None and isinstance(option, type))
    return next((option for option in classes if issubclass(option, Parameters)), None)


@dataclass(frozen=True)
class Builder:
    document: Document
    registry: Registry
    folder: Path  # where relative paths start
    data_root: Path
    seed: int | None = None

    def mapping(self, raw: Any, place: Place, keys: Any = None, example: str = "") -> dict[str, Any]:
        """`raw` as a mapping, with no key outside `keys`."""
        if not isinstance(raw, dict):
            raise self.document.error(place, f"must be a mapping{f', such as {example}' if example else ''}.")
        for name in raw if keys is not None else ():
            if name not in keys:
                raise self.document.error((*place, name), f"unknown key. {suggest(name, keys)}")
        return raw

    def offer(self, kind: str, name: Any, place: Place) -> Offer:
        try:
            return self.registry.find(kind, str(name))
        except UserError as error:
            raise self.document.error(place, str(error)) from None

    def plugin(self, base: type[Parameters], raw: Any, place: Place) -> Any:
        """A data set, model, postprocessor or plain group of parameters."""
        if isinstance(raw, base):
            return raw
        if issubclass(base, Postprocessor):
            name, given, place = self.method(raw, place)
            plugin = self.offer("postprocessors", given.pop("use", name), place).load()
        elif issubclass(base, Dataset | Model):
            word = "dataset" if issubclass(base, Dataset) else "model"
            given = {word: raw} if isinstance(raw, str) else dict(self.mapping(raw, place, example=f"{{{word}: NAME}}"))
            if word not in given:
                names = ", ".join(sorted(self.registry.names(f"{word}s")))
                raise self.document.error(place, f"needs the key `{word}`, one of: {names}.")
            plugin = self.offer(f"{word}s", given.pop(word), (*place, word)).load()
        else:
            plugin, given = base, self.mapping(raw, place)
        if not issubclass(plugin, base):
            raise self.document.error(place, f"must be a kind of {base.__name__}.")
        return self.instance(plugin, given, place)

    def instance(self, plugin: type[Parameters], given: dict[str, Any], place: Place) -> Any:
        self.mapping(given, place, plugin.parameter_names())
        types = annotations_of(plugin)
        return self.construct(plugin, {n: self.value(types[n], v, (*place, n)) for n, v in given.items()}, place)

    def method(self, raw: Any, place: Place) -> tuple[str, dict[str, Any], Place]:
        """`name` or `{name: {parameters}}`, as the name, the parameters and where those stand."""
        if isinstance(raw, str):
            return raw, {}, place
        if not isinstance(raw, dict) or len(raw) != 1:
            raise self.document.error(place, "must be a name, or `name: {parameter: value}` with one name.")
        [(name, given)] = raw.items()
        place = (*place, name)
        return name, dict(self.mapping({} if given is None else given, place, example="{parameter: value}")), place

    def construct(self, plugin: type[Parameters], values: Mapping[str, Any], place: Place) -> Any:
        for name in plugin.parameter_names():
            if name not in values and not hasattr(plugin, name):
                raise self.document.error(place, f"needs the key `{name}`.")
        try:
            return plugin(**values)
        except (ValueError, UserError) as error:
            raise self.document.error(place, str(error)) from None
        except Exception as error:
            raise BrokenPlugin(f"{plugin.__name__} cannot be made: {explain(error)}") from error

    def value(self, annotation: Any, raw: Any, place: Place) -> Any:
        options = alternatives(annotation)
        if raw is None and NoneType in options:
            return None
        for option in options if isinstance(raw, list) else ():
            if get_args(option) and _plugin_type(get_args(option)[0]):
                return [self.value(get_args(option)[0], item, (*place, i)) for i, item in enumerate(raw)]
        if base := _plugin_type(annotation):
            return self.plugin(base, raw, place)
        try:
            return self._locate(self._checked(annotation, raw, place))
        except UserError:
            if isinstance(raw, bool | int | float) and place in self.document.texts and {str, Path} & set(options):
                return self._locate(self._checked(annotation, self.document.texts[place], place))
            raise

    def _checked(self, annotation: Any, raw: Any, place: Place) -> Any:
        from pydantic import ValidationError

        try:
            # As strict JSON, where a list is a tuple and text is a path, but `true` is no number.
            return _adapter(annotation).validate_json(json.dumps(raw, allow_nan=False), strict=True)
        except ValidationError as error:
            fault = error.errors()[0]
            words = [
                word
                for option in alternatives(annotation)
                if get_origin(option) is Literal
                for word in get_args(option)
            ]
            hint = f" {suggest(raw, map(str, words))}" if words and isinstance(raw, str) else ""
            wanted = fault["msg"].replace("Input should", "it should").replace("valid ", "").replace("array", "list")
            raise self.document.error(place, f"{str(raw)[:80]!r} will not do: {wanted}.{hint}") from None
        except (TypeError, ValueError):
            raise self.document.error(
                place, f"{str(raw)[:80]!r} is not a finite number or other plain value."
            ) from None

    def _locate(self, value: Any) -> Any:
        if isinstance(value, Path):
            text = str(value).replace("\\", "/").replace(DATA_ROOT, str(self.data_root))
            text = text if self.seed is None else text.replace(SEED, str(self.seed))
            return self.folder / os.path.expanduser(text)
        if isinstance(value, dict):
            return {name: self._locate(item) for name, item in value.items()}
        return type(value)(map(self._locate, value)) if type(value) in (list, tuple) else value


def _adapter(annotation: Any) -> Any:
    from pydantic import PydanticSchemaGenerationError, TypeAdapter

    try:
        return TypeAdapter(annotation)
    except PydanticSchemaGenerationError as error:
        raise BrokenPlugin(f"A spec cannot give a parameter of the type {annotation}.") from error

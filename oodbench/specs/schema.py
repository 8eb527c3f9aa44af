"""A JSON Schema of the spec, for editors. `spec.schema.json` is what it gives for the built-in plugins."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, get_args

from pydantic import PydanticUserError, TypeAdapter

from oodbench.contract.plugins import Parameters, Postprocessor
from oodbench.specs.building import alternatives, annotations_of, is_scalar
from oodbench.specs.registry import BASES, BrokenPlugin, Registry
from oodbench.specs.spec import ID_ROLES

Schema = dict[str, Any]
TEXT, NOTHING = {"type": "string"}, {"type": "null"}


def schema_text(registry: Registry) -> str:
    """With a line for each definition, so that a change to one plugin changes one line."""
    lines = ",\n".join(f"  {json.dumps(name)}: {json.dumps(schema)}" for name, schema in _definitions(registry))
    dialect = "http://json-schema.org/draft-07/schema#"
    return f'{{"$schema": "{dialect}", "allOf": [{json.dumps(_ref("spec"))}], "definitions": {{\n{lines}\n}}}}'


def _definitions(registry: Registry) -> Iterator[tuple[str, Schema]]:
    seed, dataset = {"type": "integer", "minimum": 0}, _ref("datasets")
    ids = {role: _either(dataset, NOTHING) for role in ID_ROLES} | {"shifted": _named(dataset)}
    keys = {
        "name": TEXT,
        "description": TEXT,
        "id": _object(ids, ["test"]),
        "ood": _named(_named(dataset)),
        "tuning": _either(dataset, NOTHING),
        "models": _named(_ref("models")),
        "postprocessors": _ref("methods"),
        "seeds": _either(seed, _list(seed)),
    }
    yield "spec", {"title": "oodbench spec", **_object(keys, ["id", "ood", "models"])}
    yield "methods", _either({"const": "all"}, TEXT, _list(_ref("postprocessors")))
    spec_keys: dict[str, Schema] = {
        "datasets": {"drop_shared": {"type": "boolean", "description": "Only for `tuning`."}},
        "models": {"postprocessors": _ref("methods"), "expected_accuracy": {"type": "number"}},
    }
    for kind, word in {"datasets": "dataset", "models": "model", "postprocessors": "use"}.items():
        known = []
        for name in sorted(registry.names(kind)):
            with suppress(BrokenPlugin):
                extra = {word: TEXT} | spec_keys.get(kind, {})
                yield f"{kind}.{name}", _parameters(registry.find(kind, name).load(), extra)
                known.append(name)
        yield kind, _choice(kind, word, known)


def _choice(kind: str, word: str, known: list[str]) -> Schema:
    """A name, or parameters. A name that is not known here may be another package's, so it is let through."""
    name = _either({"enum": known}, TEXT)
    rules = [
        {"if": {"properties": {word: {"const": each}}, "required": [word]}, "then": _ref(f"{kind}.{each}")}
        for each in known
    ]
    chosen = {"type": "object", "properties": {word: name}, "allOf": rules}
    if kind != "postprocessors":
        return _either(name, chosen | {"required": [word]})
    own = {each: _either(NOTHING, _ref(f"{kind}.{each}"), {"required": [word]}) for each in known}
    entry = {"type": "object", "maxProperties": 1, "properties": own, "additionalProperties": _either(NOTHING, chosen)}
    return _either(name, entry)


def _parameters(plugin: type[Parameters], extra: Schema) -> Schema:
    properties, required = dict(extra), []
    for name in plugin.parameter_names():
        annotation = annotations_of(plugin)[name]
        schema = _value(annotation)
        grids = issubclass(plugin, Postprocessor) and is_scalar(annotation)
        properties[name] = _either(schema, _list(schema)) if grids else schema
        if not hasattr(plugin, name):
            required.append(name)
        elif isinstance(default := getattr(plugin, name), bool | int | float | str):
            properties[name] = properties[name] | {"default": default}
    return {"description": (plugin.__doc__ or "").strip().partition("\n")[0], **_object(properties, required)}


def _value(annotation: Any) -> Schema:
    for option in alternatives(annotation):
        inner = next(iter(get_args(option)), option)
        if isinstance(inner, type) and issubclass(inner, Parameters):
            kinds = [kind for kind, base in BASES.items() if issubclass(inner, base)]
            schema = _ref(kinds[0]) if kinds else _parameters(inner, {})
            return _either(schema if inner is option else _list(schema), NOTHING)
    try:
        return TypeAdapter(annotation).json_schema()
    except PydanticUserError:
        return {}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name.replace('~', '~0').replace('/', '~1')}"}


def _object(properties: Schema, required: list[str]) -> Schema:
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def _named(schema: Schema) -> Schema:
    return {"type": "object", "minProperties": 1, "additionalProperties": schema}


def _list(schema: Schema) -> Schema:
    return {"type": "array", "minItems": 1, "items": schema}


def _either(*schemas: Schema) -> Schema:
    return {"anyOf": list(schemas)}

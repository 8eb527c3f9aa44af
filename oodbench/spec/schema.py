"""A JSON Schema of the spec, for editors. `spec.schema.json` is what it gives for the built-in plugins."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from oodbench.contract.metric import Metric
from oodbench.contract.parameters import Parameters
from oodbench.contract.plugins import Dataset, Model, Postprocessor
from oodbench.errors import BrokenPlugin
from oodbench.spec.registry import Registry
from oodbench.spec.seeding import BY_SEED, SEED
from oodbench.spec.spec import SpecFile, grid_of
from oodbench.spec.validation import NAMED_BY, Percent, annotations_of, is_scalar, record_of

Schema = dict[str, Any]
METHODS = list[Postprocessor] | str
# What a spec adds to a plugin's own parameters.
MORE: dict[str, dict[str, Any]] = {
    "datasets": {"drop_shared": bool},
    "models": {"postprocessors": METHODS, "expected_accuracy": Percent},
}


class Generator(GenerateJsonSchema):
    """It writes `link` for `$ref`, since pydantic would look for the definition among its own."""

    def function_plain_schema(self, schema: Any) -> Schema:
        wanted = schema["metadata"]["class"]
        links = ({"link": kind} for base, (kind, _) in NAMED_BY.items() if issubclass(wanted, base))
        return next(links, None) or _parameters(wanted, {})

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Schema:
        return {}


def schema_text(registry: Registry) -> str:
    """With a line for each definition, so that a change to one plugin changes one line."""
    lines = ",\n".join(f"  {json.dumps(name)}: {json.dumps(schema)}" for name, schema in _definitions(registry))
    start = '"$schema": "http://json-schema.org/draft-07/schema#", "allOf": [{"link": "spec"}]'
    return f'{{{start}, "definitions": {{\n{lines}\n}}}}'.replace('{"link": "', '{"$ref": "#/definitions/')


def _definitions(registry: Registry) -> Iterator[tuple[str, Schema]]:
    lists = {"models": dict[str, Model], "postprocessors": METHODS, "metrics": list[Metric] | str}
    yield "spec", _parameters(SpecFile, lists)
    choices = {"type": "object", "required": [BY_SEED], "maxProperties": 1}
    yield "seeded", {"anyOf": [{"enum": [SEED, {"seed": None}]}, choices]}
    for kind, word in NAMED_BY.values():
        links = {}
        for name in sorted(registry.names(kind)):
            with suppress(BrokenPlugin):
                yield f"{kind}.{name}", _parameters(registry.find(kind, name).load(), {word: str, **MORE.get(kind, {})})
                links[name] = {"link": f"{kind}.{name}".replace("~", "~0").replace("/", "~1")}
        # A name that is not known here may be another package's, so it is let through.
        named = {"anyOf": [{"enum": list(links)}, {"type": "string"}]}
        rules = [{"if": {"properties": {word: {"const": n}}, "required": [word]}, "then": links[n]} for n in links]
        entry: Schema = {"type": "object", "properties": {word: named}, "allOf": rules}
        if word == "use":
            own = {name: {"anyOf": [{"type": "null"}, link, {"required": [word]}]} for name, link in links.items()}
            other = {"anyOf": [{"type": "null"}, entry]}
            entry = {"type": "object", "maxProperties": 1, "properties": own, "additionalProperties": other}
        yield kind, {"anyOf": [named, entry] if word == "use" else [named, entry | {"required": [word]}, choices]}


def _parameters(plugin: type[Parameters], more: dict[str, Any]) -> Schema:
    hints = annotations_of(plugin)
    if issubclass(plugin, Postprocessor):
        hints = {name: hint | grid_of(hint) if is_scalar(hint) else hint for name, hint in hints.items()}
    schema = TypeAdapter(record_of(plugin, hints | more)).json_schema(schema_generator=Generator)
    for name in (name for name in hints if isinstance(getattr(plugin, name, None), bool | int | float | str)):
        schema["properties"][name]["default"] = getattr(plugin, name)
    for name, own in schema["properties"].items() if issubclass(plugin, Dataset | Model) else ():
        schema["properties"][name] = {"anyOf": [own, {"link": "seeded"}]}
    return schema | {"description": (plugin.__doc__ or "").strip().partition("\n")[0]}

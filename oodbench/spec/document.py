"""A spec's YAML as plain data that remembers its lines."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from oodbench.errors import SpecError

MAX_BYTES = 1 << 20
MAX_VALUES = 200_000  # after aliases are expanded
MAX_DEPTH = 40

Place = tuple[str | int, ...]

# YAML 1.1 reads 1e-3 as text, 10:30 as 630 and 010 as 8. Here the first is a number and the others are text.
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9_]{0,30})")
_FLOAT = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_WORDS = {"": None, "~": None, "null": None, "true": True, "yes": True, "false": False, "no": False}


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers = {}


@dataclass
class Document:
    data: Any
    source: str = "spec"
    lines: dict[Place, int] = field(default_factory=dict)
    texts: dict[Place, str] = field(default_factory=dict)  # scalars as typed, for `path: 2024` or `name: 1.10`
    overridden: dict[Place, str] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> Document:
        try:
            with path.open("rb") as file:
                content = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise SpecError(f"{path} cannot be read: {error.strerror}.") from error
        if len(content) > MAX_BYTES:
            raise SpecError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB for a spec. Is it the right file?")
        return cls.parse(content, str(path))

    @classmethod
    def parse(cls, content: bytes | str, source: str) -> Document:
        document = cls(None, source)
        try:
            _refuse_deep(content, source)
            root = yaml.compose(content, _Loader)
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark or error.context_mark
            hint = " Indent with spaces, not tabs." if "\\t" in (error.problem or "") else ""
            hint += " Put a path with backslashes in single quotes." if "escape" in (error.problem or "") else ""
            if mark and "\xa0" in (mark.buffer or ""):
                hint += " The file holds no-break spaces, as text pasted from a web page does. Retype them."
            raise SpecError(
                f"{source}:{mark.line + 1 if mark else 1}: not valid YAML: {error.problem}.{hint}"
            ) from None
        except (yaml.YAMLError, ValueError, OverflowError) as error:
            reason = getattr(error, "reason", error)
            raise SpecError(f"{source} is not YAML text ({reason}). Save it as UTF-8.") from None
        if root is not None:
            document.data = _Reader(document).value(root, ())
        return document

    @classmethod
    def of(cls, mapping: Mapping[str, Any]) -> Document:
        return cls(_copy(mapping, 0))

    def error(self, place: Place, message: str) -> SpecError:
        """An error that says where: at the place's own line, or at that of the nearest entry that holds it."""
        around = [place[:length] for length in range(len(place), -1, -1)]
        where = next((f"{self.source}:{self.lines[part]}" for part in around if part in self.lines), self.source)
        where = next((f"--set {self.overridden[part]}" for part in around if part in self.overridden), where)
        path = ".".join(part for part in place if isinstance(part, str))
        return SpecError(f"{where}: {path}: {message}" if path else f"{where}: {message}")


def _refuse_deep(content: bytes | str, source: str) -> None:
    depth = 0
    for event in yaml.parse(content, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise SpecError(f"{source} is nested more than {MAX_DEPTH} levels deep.")


def _copy(value: Any, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise SpecError(f"The spec is nested more than {MAX_DEPTH} levels deep.")
    if isinstance(value, Mapping):
        return {str(name): _copy(item, depth + 1) for name, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_copy(item, depth + 1) for item in value]
    if type(value).__module__ == "numpy" and value.ndim < 2:
        return value.tolist()
    return str(value) if isinstance(value, Path) else value


class _Reader:
    def __init__(self, document: Document) -> None:
        self.document, self.budget = document, MAX_VALUES

    def spend(self, depth: int) -> None:
        self.budget -= 1
        if self.budget < 0 or depth > MAX_DEPTH:
            raise SpecError(
                f"{self.document.source}: its aliases expand past the limit of {MAX_VALUES:,} values "
                f"or {MAX_DEPTH} levels."
            )

    def value(self, node: yaml.Node, place: Place) -> Any:
        self.spend(len(place))
        self.document.lines.setdefault(place, node.start_mark.line + 1)
        if node.tag.rpartition(":")[2] not in ("str", "seq", "map"):
            raise self.document.error(place, f"the tag {node.tag} is not allowed: a spec is plain data.")
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, (*place, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            pairs = self.pairs(node, place, 0)
            self.document.lines |= {(*place, name): key.start_mark.line + 1 for name, (key, _) in pairs.items()}
            return {name: self.value(item, (*place, name)) for name, (_, item) in pairs.items()}
        assert isinstance(node, yaml.ScalarNode)
        text = self.document.texts[place] = node.value
        if any("\ud800" <= letter <= "\udfff" or letter == "\0" for letter in text):
            raise self.document.error(place, "holds an escape that is not a character.")
        if node.style:
            return text
        if _INTEGER.fullmatch(text):
            return int(text.replace("_", ""))
        return float(text) if _FLOAT.fullmatch(text) else _WORDS.get(text.lower(), text)

    def pairs(self, node: yaml.Node, place: Place, depth: int) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        """A mapping's entries, with those that `<<` merges in."""
        if not isinstance(node, yaml.MappingNode):
            raise self.document.error(place, "`<<` needs a mapping, or a list of mappings.")
        own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        merged: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for key, item in node.value:
            self.spend(depth)
            where = f"{self.document.source}:{key.start_mark.line + 1}"
            if not isinstance(key, yaml.ScalarNode):
                raise SpecError(f"{where}: a key must be a name. Put a value that starts with a brace in quotes.")
            if key.value == "<<":
                for part in item.value if isinstance(item, yaml.SequenceNode) else [item]:
                    merged = self.pairs(part, place, depth + 1) | merged
            elif key.value in own:
                first = own[key.value][0].start_mark.line + 1
                raise SpecError(f"{where}: duplicate key '{key.value}', first given on line {first}. Remove one.")
            else:
                own[key.value] = key, item
        return merged | own

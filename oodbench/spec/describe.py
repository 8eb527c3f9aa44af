"""What `oodbench list` says of a plugin, read from its source so that nothing heavy is imported."""

import ast
import importlib.util
import inspect
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from oodbench.errors import BrokenPlugin
from oodbench.spec.registry import BASES, Plugin

REQUIRED = "required"
DECLARED = ("paper", "grid", "needs")


@dataclass
class Outline:
    summary: str = ""
    parameters: list[str] = field(default_factory=list)
    values: dict[str, Any] = field(default_factory=dict)


def describe(plugin: Plugin) -> dict[str, Any]:
    about = {"name": plugin.name, "package": plugin.package}
    try:
        outline = _outline(plugin)
    except BrokenPlugin as error:
        return about | {"error": str(error)}
    shared = BASES[plugin.kind].parameter_names()
    params = {name: outline.values.get(name, REQUIRED) for name in outline.parameters if name not in shared}
    about |= {"summary": outline.summary, "params": params}  # type: ignore[dict-item]
    if plugin.kind == "postprocessors":
        about |= {name: outline.values.get(name, getattr(BASES[plugin.kind], name)) for name in DECLARED}
    return about


def _outline(plugin: Plugin) -> Outline:
    if isinstance(plugin.target, str):
        try:
            return outline_of_source(*plugin.target.split(":"))
        except (ImportError, LookupError, OSError, SyntaxError, TypeError, ValueError):
            pass  # not plain enough to be read, or broken: importing it tells which
    return outline_of_class(plugin.load())


def outline_of_class(plugin: Any) -> Outline:
    names = plugin.parameter_names()
    values = {name: getattr(plugin, name) for name in (*names, *DECLARED) if hasattr(plugin, name)}
    return Outline(_first_line(plugin.__doc__), names, values)


def outline_of_source(module: str, name: str) -> Outline:
    if module.partition(".")[0] in ("abc", "typing"):
        return Outline()
    node = _definitions(module)[name]
    if isinstance(node, tuple):
        return outline_of_source(*node)
    assert isinstance(node, ast.ClassDef)
    own = Outline(_first_line(ast.get_docstring(node)))
    assigned: dict[str, ast.expr] = {}
    for statement in node.body:
        match statement:
            case ast.AnnAssign(target=ast.Name(id=attribute), annotation=annotation, value=value):
                if not attribute.startswith("_") and "ClassVar" not in ast.unparse(annotation):
                    own.parameters.append(attribute)
                assigned |= {attribute: value} if value else {}
            case ast.Assign(targets=[ast.Name(id=attribute)], value=value):
                assigned[attribute] = value
    for base in node.bases:
        inherited = asdict(outline_of_source(module, ast.unparse(base)))
        own.parameters += [attribute for attribute in inherited["parameters"] if attribute not in own.parameters]
        own.values = inherited["values"] | own.values
    for attribute in assigned.keys() & {*own.parameters, *DECLARED}:
        own.values[attribute] = _literal(module, assigned[attribute])
    return own


def _literal(module: str, node: ast.AST | tuple[str, str]) -> Any:
    match node:
        case (home, name):
            return _literal(home, _definitions(home)[name])
        case ast.Name(id=name):
            return _literal(module, _definitions(module)[name])
        case ast.Dict(keys=keys, values=values) if all(keys):
            return {
                _literal(module, key): _literal(module, value) for key, value in zip(keys, values, strict=True) if key
            }
    return ast.literal_eval(node)


@cache
def _definitions(module: str) -> dict[str, ast.AST | tuple[str, str]]:
    """A module's classes and constants, and where its imported names come from."""
    location = importlib.util.find_spec(module)
    if not location or not location.origin:
        raise ImportError(module)
    found: dict[str, ast.AST | tuple[str, str]] = {}
    stub = Path(f"{location.origin}i")  # which lists the names of a package that loads them lazily
    for statement in ast.parse((stub if stub.exists() else Path(location.origin)).read_bytes()).body:
        match statement:
            case ast.ClassDef(name=name):
                found[name] = statement
            case (
                ast.Assign(targets=[ast.Name(id=name)], value=value)
                | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value)
            ):
                found[name] = value
            case ast.ImportFrom(module=home, names=aliases, level=level):
                home = importlib.util.resolve_name("." * level + (home or ""), location.parent)
                found |= {alias.asname or alias.name: (home, alias.name) for alias in aliases}
    return found


def _first_line(docstring: str | None) -> str:
    return inspect.cleandoc(docstring or "").partition("\n")[0]

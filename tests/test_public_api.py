import ast
import re

import oodbench
from oodbench import hooks, testing


def reached_in(file):
    """What a file takes from oodbench, as dotted names below it."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        match node:
            case ast.Import(names=aliases):
                names = [alias.name for alias in aliases]
            case ast.ImportFrom(module=module, names=aliases):
                names = [f"{module}.{alias.name}" for alias in aliases]
            case ast.Attribute(value=ast.Name(id="oodbench"), attr=name):
                names = [f"oodbench.{name}"]
            case _:
                names = []
        yield from (name.removeprefix("oodbench.") for name in names if name.startswith("oodbench."))


def test_built_ins_and_the_example_use_only_the_public_api(repository):
    public = {*oodbench.__all__, *(f"testing.{name}" for name in testing.__all__)}
    files = [file for folder in ("plugins", "examples") for file in (repository / folder).rglob("*.py")]
    used = {(file.name, name) for file in files for name in reached_in(file)}
    assert ("knn.py", "Postprocessor") in used
    assert [pair for pair in used if pair[1] not in public] == []


def test_the_core_imports_no_built_in(repository):
    importing = re.compile(r"^\s*(from|import) oodbench_plugins", re.M)
    assert [file for file in (repository / "oodbench").rglob("*.py") if importing.search(file.read_text("utf-8"))] == []


def test_the_documented_names_are_the_public_ones(repository):
    page = (repository / "docs/api.md").read_text(encoding="utf-8")
    first_cells = " ".join(re.findall(r"^\| (.*?) \|", page, re.M))
    assert set(re.findall(r"`(\w+)`", first_cells)) == set(oodbench.__all__)
    assert all(f"`{name}" in page for name in testing.__all__)


def test_every_hook_is_documented(repository):
    page = (repository / "docs/plugins.md").read_text(encoding="utf-8")
    assert set(re.findall(r"^\| `(oodbench_\w+)`", page, re.M)) == {n for n in vars(hooks) if n.startswith("oodbench_")}


def test_every_public_name_loads_and_is_seen_by_type_checkers(repository):
    tree = ast.parse((repository / "oodbench/__init__.pyi").read_bytes())
    typed = {node.asname for node in ast.walk(tree) if isinstance(node, ast.alias) and node.asname}
    assert typed == set(oodbench.__all__)
    assert all(getattr(oodbench, name) is not None for name in typed)
    assert (repository / "oodbench/py.typed").exists()

"""`oodbench list`."""

import json
import shutil
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from oodbench.cli import options
from oodbench.errors import UserError
from oodbench.progress import plain, say


@click.command("list")
@click.argument("kind", type=click.Choice(["postprocessors", "datasets", "models", "metrics", "benchmarks"]))
@options.plugins
@click.option("--format", "form", type=click.Choice(["table", "json", "markdown"]), default="table")
def command(kind: str, plugins: tuple[str, ...], form: str) -> None:
    """List the installed postprocessors, datasets, models, metrics or benchmarks."""
    from oodbench.spec.catalogue import shipped_specs
    from oodbench.spec.describe import describe
    from oodbench.spec.registry import Registry

    with options.running_plugins():
        registry = Registry(plugins)
        if kind == "benchmarks":
            items = [_benchmark(name, path) for name, path in sorted(shipped_specs(registry).items())]
        else:
            items = [describe(registry.find(kind, name)) for name in sorted(registry.names(kind))]
    for complaint in [*registry.complaints(), *(item["error"] for item in items if "error" in item)]:
        say(f"warning: {complaint}")
    if form == "json":
        click.echo(json.dumps(items, indent=2, default=str))
    else:
        click.echo(plain("\n".join(_markdown(items) if form == "markdown" else _table(items))))


def _benchmark(name: str, path: Path) -> dict[str, Any]:
    from oodbench.spec.document import Document

    try:
        data = Document.read(path).data
    except UserError as error:
        return {"name": name, "error": str(error)}
    return {"name": name, "summary": str(data.get("description", "")) if isinstance(data, dict) else "", "path": path}


def _settings(values: dict[str, Any]) -> str:
    shown = {
        name: value if isinstance(value, str) else json.dumps(value, default=str) for name, value in values.items()
    }
    return ", ".join(f"{name}: {value}" for name, value in shown.items())


def _table(items: list[dict[str, Any]]) -> Iterator[str]:
    width = max((len(item["name"]) for item in items), default=0) + 2
    columns = max(width + 40, shutil.get_terminal_size((120, 0)).columns)
    for item in items:
        summary = item.get("error") or item["summary"] + (f" ({item['paper']})" if item.get("paper") else "")
        details = [
            f"{label} {_settings(item[key])}" for label, key in (("takes", "params"), ("grid", "grid")) if item.get(key)
        ]
        for index, text in enumerate([summary or "-", *details]):
            start = (item["name"] if index == 0 else "").ljust(width)
            yield textwrap.fill(text, columns, initial_indent=start, subsequent_indent=" " * (width + 2))


def _markdown(items: list[dict[str, Any]]) -> Iterator[str]:
    titles = {"name": "Name", "summary": "Summary", "paper": "Paper", "params": "Defaults", "grid": "Grid"}
    keys = [key for key in titles if any(key in item for item in items)]

    def cell(item: dict[str, Any], key: str) -> str:
        value = item.get(key) or ""
        text = f"`{_settings(value)}`" if isinstance(value, dict) else f"`{value}`" if key == "name" else value
        return text.replace("|", "\\|").replace("<", "&lt;")

    for row in [[titles[key] for key in keys], ["---"] * len(keys), *([cell(i, key) for key in keys] for i in items)]:
        yield f"| {' | '.join(row)} |"

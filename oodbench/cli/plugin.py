"""`oodbench plugin`."""

import json
import shlex
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from oodbench.cli import options
from oodbench.progress import plain, say


@click.group("plugin")
def command() -> None:
    """Start a plugin package, or test a plugin against the contract."""


@command.command()
@click.argument("name")
@click.option("--out", type=options.FOLDER, default=".", metavar="DIR", help="Where to make its folder. [.]")
def new(name: str, out: Path) -> None:
    """Write an installable package with a working postprocessor and its tests."""
    from oodbench.scaffold import write_package

    folder = write_package(name, out.expanduser())
    place = shlex.quote(str(folder) if folder.is_absolute() else f"./{folder}")
    steps = [
        f"pip install -e {place}",
        f"oodbench plugin check {name}",
        f"oodbench run quickstart --only {name}",
    ]
    click.echo(plain("\n  ".join([f"Wrote {folder}. Next:", *steps])))


@command.command()
@click.argument("name")
@click.option("--kind", type=click.Choice(["postprocessor", "dataset", "model"]), help="If two kinds have the name.")
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Give the plugin a parameter.")
@options.data_root
@options.plugins
@click.option("--format", "form", type=click.Choice(["table", "json"]), default="table")
def check(name: str, form: str, **asked: Any) -> None:
    """Test a postprocessor, data set or model against the contract, offline."""
    from oodbench.testing import checks

    with options.running_plugins():
        report = checks.check(name, **asked)
    click.echo(json.dumps(asdict(report), indent=2) if form == "json" else plain(str(report)))
    if not report.named("failed") and not report.named("passed"):
        say("error: nothing could be checked. Give the plugin what it lacks with --set or --data-root.")
        sys.exit(2)
    sys.exit(1 if report.named("failed") else 0)


@command.command()
def schema() -> None:
    """Print a JSON Schema of the spec, with the parameters of every installed plugin, for an editor."""
    from oodbench.spec.registry import Registry
    from oodbench.spec.schema import schema_text

    with options.running_plugins():
        text = schema_text(Registry())
    click.echo(text)

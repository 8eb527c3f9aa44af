"""`oodbench fetch`."""

from pathlib import Path

import click

from oodbench import progress
from oodbench.cli import options


@click.command("fetch")
@click.argument("spec")
@options.data_root
@options.overrides
@options.plugins
def command(spec: str, data_root: Path | None, overrides: tuple[str, ...], plugins: tuple[str, ...]) -> None:
    """Download a spec's public data sets and checkpoints, and say how to get the others."""
    from oodbench.engine.fetch import fetch_spec
    from oodbench.spec.spec import load_spec

    loaded = load_spec(spec, overrides, data_root, plugins)
    with progress.shown():
        fetch_spec(loaded)
    progress.say(f"All the data of {loaded.name} is at hand. The data root is {loaded.data_root}.")

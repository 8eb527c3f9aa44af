"""`oodbench run`."""

import sys
from pathlib import Path
from typing import Any

import click

from oodbench.cli import options
from oodbench.progress import say

SOME_FAILED = 1


@click.command("run")
@options.request_options
@click.option(
    "--out", type=options.FOLDER, default="results", metavar="DIR", help="Each run gets a folder here. [results]"
)
@click.option("--format", "form", type=click.Choice(["table", "json", "csv", "markdown", "latex"]), default="table")
def command(out: Path, form: str, **asked: Any) -> None:
    """Evaluate a spec and print the ranking. SPEC is a path, or the name of a shipped spec."""
    from oodbench.runs import answer
    from oodbench.tables import render

    results = answer(options.request_from(asked), out.expanduser())
    failed = [entry for entry in results.entries if entry.status == "failed"]
    for warning in results.warnings:
        say(f"warning: {warning}")
    for message in dict.fromkeys(f"failed: {entry.name}: {entry.reason}" for entry in failed):
        say(message)
    click.echo(render(results, form))
    say(f"Results and report.html: {results.folder}")
    sys.exit(SOME_FAILED if failed else 0)

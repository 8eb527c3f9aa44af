"""`oodbench run`."""

import re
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
@click.option(
    "--workers", type=options.COUNT, metavar="N", help="Share the work among N processes, GPUs or Slurm jobs."
)
@click.option(
    "--slurm",
    is_flag=False,
    flag_value="",
    metavar="[KEY=VALUE,...]",
    help="Send the work to Slurm, as in --slurm partition=gpu,gpus_per_node=1.",
)
def command(out: Path, form: str, workers: int | None, slurm: str | None, **asked: Any) -> None:
    """Evaluate a spec and print the ranking. SPEC is a path, or the name of a shipped spec."""
    from oodbench.api.running import answer
    from oodbench.engine.request import Request
    from oodbench.results.tables import render

    with options.running_plugins():
        results = answer(Request(**asked), out, workers, None if slurm is None else _settings(slurm), remember=True)
    failed = [entry for entry in results.entries if entry.status == "failed"]
    for message in dict.fromkeys(f"failed: {entry.name}: {entry.reason}" for entry in failed):
        say(message)
    click.echo(render(results, form))
    say(f"Results and report.html: {results.folder}")
    sys.exit(SOME_FAILED if failed else 0)


def _settings(text: str) -> dict[str, Any]:
    """A comma starts a new setting only before a key, so a value may hold commas, as in partition=a,b."""
    pairs = [item.partition("=") for item in re.split(r",\s*(?=[\w-]+=)", text) if item]
    if not all(equals for _, equals, _ in pairs):
        raise click.BadParameter("write it as KEY=VALUE,... and put SPEC first.", param_hint="--slurm")
    return {key.strip().replace("-", "_"): int(value) if value.isdecimal() else value for key, _, value in pairs}

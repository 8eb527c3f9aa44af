"""`oodbench compare`."""

import json
from dataclasses import asdict
from pathlib import Path

import click

from oodbench.progress import say


@click.command("compare")
@click.argument("runs", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.argument("first")
@click.argument("second")
@click.option("--metric", default="auroc", show_default=True, help="Any AUROC or FPR95, such as fpr95_in.")
@click.option("--other", type=click.Path(path_type=Path), help="Take SECOND from these results, on the same data.")
@click.option("--format", "style", type=click.Choice(["table", "json"]), default="table", show_default=True)
def command(runs: tuple[Path, ...], first: str, second: str, metric: str, other: Path | None, style: str) -> None:
    """Test whether two entries really differ.

    Each of RUNS is a run's folder, or the --out folder of `oodbench run` for its newest run. Several runs must be on
    the same data. FIRST and SECOND are postprocessors, written as model/postprocessor if there are several models.
    """
    from oodbench.results.comparison import compare
    from oodbench.results.merging import merge
    from oodbench.results.results import Results

    results = merge(map(Results.load, runs))
    for warning in results.warnings:
        say(f"warning: {warning}")
    found = compare(results, first, second, metric, Results.load(other) if other else None)
    click.echo(json.dumps(asdict(found), indent=2) if style == "json" else found)

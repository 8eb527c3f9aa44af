"""`oodbench compare`."""

import json
from dataclasses import asdict
from pathlib import Path

import click


@click.command("compare")
@click.argument("results", type=click.Path(path_type=Path))
@click.argument("first")
@click.argument("second")
@click.option("--metric", default="auroc", show_default=True, help="Any AUROC or FPR95, such as fpr95_in.")
@click.option("--other", type=click.Path(path_type=Path), help="Take SECOND from these results, on the same data.")
@click.option("--format", "style", type=click.Choice(["table", "json"]), default="table", show_default=True)
def command(results: Path, first: str, second: str, metric: str, other: Path | None, style: str) -> None:
    """Test whether two entries really differ.

    RESULTS is a run's folder, or the --out folder of `oodbench run` for its newest run. FIRST and SECOND are
    postprocessors, written as model/postprocessor if the run has several models.
    """
    from oodbench.results.comparison import compare
    from oodbench.results.results import Results

    found = compare(Results.load(results), first, second, metric, Results.load(other) if other else None)
    click.echo(json.dumps(asdict(found), indent=2) if style == "json" else found)

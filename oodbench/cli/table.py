"""`oodbench table`."""

from pathlib import Path

import click

from oodbench.errors import UserError
from oodbench.progress import say


@click.command("table")
@click.argument("runs", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--format", "style", type=click.Choice(["table", "latex", "markdown", "csv"]), default="table", show_default=True
)
@click.option("--metrics", default="", help="Any that the results hold.  [default: auroc,fpr95_in and the spec's]")
@click.option("--means", is_flag=True, help="Show the mean of each group, and not its sets.")
@click.option("--tuned", is_flag=True, help="Show the values that tuning chose.")
@click.option("--published", is_flag=True, help="Add published figures, from the spec and the leaderboard.")
@click.option(
    "--board",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The leaderboard's folder, for --published.  [default: leaderboard]",
)
def command(
    runs: tuple[Path, ...], style: str, metrics: str, means: bool, tuned: bool, published: bool, board: Path | None
) -> None:
    """Set the table for a paper, from any number of runs on the same data.

    Each of RUNS is a run's folder, or the --out folder of `oodbench run` for its newest run and all others there on
    the same data.
    """
    from oodbench.results import paper_latex, paper_text
    from oodbench.results.merging import merge, runs_at
    from oodbench.results.paper import PaperTable, spec_published
    from oodbench.site.board import Board
    from oodbench.site.quoting import quoted

    found, left_out = runs_at(runs)
    results = merge(found)
    for warning in (*left_out, *results.warnings):
        say(f"warning: {warning}")
    blocks = []
    if published or board:
        folder, names = board or Path("leaderboard"), {run.benchmark for run in found}
        tables = [table for table in Board(folder).published() if names.intersection(table.beside)]
        blocks = [*spec_published(results), *(block for table in tables for block in quoted(table, results))]
        if not blocks:
            raise UserError(
                f"There are no published figures for {results.benchmark}, in its spec or in {folder / 'published'}. "
                "Give the leaderboard's folder with --board."
            )
    table = PaperTable.of(results, metrics.replace(",", " ").split(), means, tuned, blocks)
    if tuned and not table.tuned:
        say("warning: --tuned shows nothing, as no entry was tuned.")
    formats = {
        "table": paper_text.as_table,
        "markdown": paper_text.as_markdown,
        "csv": paper_text.as_csv,
        "latex": paper_latex.as_latex,
    }
    click.echo(formats[style](table))

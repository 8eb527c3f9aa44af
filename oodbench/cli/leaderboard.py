"""`oodbench leaderboard`."""

from pathlib import Path

import click

from oodbench.progress import say
from oodbench.results.text import printable

_FOLDER = click.Path(file_okay=False, path_type=Path)
_board = click.option(
    "--board", type=_FOLDER, default="leaderboard", show_default=True, help="The leaderboard's folder."
)


@click.group("leaderboard")
def command() -> None:
    """Publish results as a site, or as plots."""


@command.command()
@click.argument("results", nargs=-1, required=True, type=click.Path(path_type=Path))
@_board
def add(results: tuple[Path, ...], board: Path) -> None:
    """File each entry of whole runs as a JSON file.

    RESULTS is a run's folder, or the --out folder of `oodbench run` for every run in it.
    """
    from oodbench.results.storage import load_all
    from oodbench.site.board import Board

    for line in Board(board).add(load_all(*results)):
        click.echo(printable(line))


@command.command()
@_board
@click.option("--out", type=_FOLDER, default="site", show_default=True, help="Where to write index.html.")
def build(board: Path, out: Path) -> None:
    """Check every entry and write the site."""
    from oodbench.site import pages
    from oodbench.site.board import Board

    click.echo(pages.build(Board(board), out))


@command.command()
@click.argument("runs", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--out", type=_FOLDER, default="plots", show_default=True, help="Where to write the files.")
@click.option("--format", "style", type=click.Choice(["pdf", "svg"]), default="pdf", show_default=True)
@click.option("--top", type=click.IntRange(1), default=5, show_default=True, help="How many entries get curves.")
@click.option("--sweep", "key", metavar="KEY", help="Draw only the sweep over this value, such as id.train.cap.")
@click.option("--metric", default="auroc", show_default=True, help="What a test-set sweep shows.")
def plot(runs: tuple[Path, ...], out: Path, style: str, top: int, key: str | None, metric: str) -> None:
    """Save charts for a paper, with a sweep over each value in which runs or entries differ.

    Each of RUNS is a run's folder, or the --out folder of `oodbench run` for its newest run. With --sweep, that folder
    stands for all its runs on the test sets of the newest.
    """
    from oodbench.site.plotting import plot_runs

    for path in plot_runs(runs, out, style, top, key, metric, lambda note: say(f"warning: {note}")):
        click.echo(path)

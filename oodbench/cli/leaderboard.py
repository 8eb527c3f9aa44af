"""`oodbench leaderboard`."""

from pathlib import Path

import click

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
@click.argument("results", type=click.Path(path_type=Path))
@click.option("--out", type=_FOLDER, default="plots", show_default=True, help="Where to write the files.")
@click.option("--format", "style", type=click.Choice(["pdf", "svg"]), default="pdf", show_default=True)
@click.option("--top", type=click.IntRange(1), default=5, show_default=True, help="How many entries get curves.")
def plot(results: Path, out: Path, style: str, top: int) -> None:
    """Save a run's charts for a paper."""
    from oodbench.results.results import Results
    from oodbench.site.plots import save_plots

    for path in save_plots(Results.load(results), out, style, top):
        click.echo(path)

"""`oodbench detect`."""

import sys
from pathlib import Path
from typing import Any

import click

from oodbench.cli import options
from oodbench.progress import say


@click.command("detect")
@click.argument("detector")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option("--format", "form", type=click.Choice(["table", "json", "csv"]), default="table")
@click.option("--pixel-range", type=(float, float), metavar="BLACK WHITE", help="Of images with more than 8 bits.")
@options.device
@options.batch_size
@options.plugins
def command(detector: str, paths: tuple[str, ...], form: str, **asked: Any) -> None:
    """Judge images, folders, text files, tables, feature files or slides with an exported detector."""
    from oodbench.deploy.detector import Detector
    from oodbench.deploy.verdicts import render

    with options.running_plugins():
        verdicts = Detector.load(detector, **asked).detect(map(Path, paths))
    failed = [each for each in verdicts if each.error]
    for each in failed:
        say(f"failed: {each.error}" if each.sample in str(each.error) else f"failed: {each.sample}: {each.error}")
    click.echo(render(verdicts, form))
    sys.exit(2 if len(failed) == len(verdicts) else 1 if failed else 0)

"""`oodbench export`."""

from pathlib import Path
from typing import Any

import click

from oodbench.cli import options
from oodbench.progress import plain


@click.command("export")
@click.argument("spec")
@click.option("--postprocessor", required=True, metavar="NAME", help="As the spec names it, or any installed one.")
@click.option("--out", required=True, type=click.Path(path_type=Path), metavar="FILE", help="The file to write.")
@click.option("--model", metavar="NAME", help="Needed if the spec has several.")
@click.option("--seed", type=int, metavar="N", help="By default the spec's first.")
@click.option("--keep", type=float, default=95, help="Percent of ID to accept. [95]")
@click.option("--overwrite", is_flag=True, help="Replace the file if it exists.")
@options.data_root
@options.cache_dir
@options.device
@options.precision
@options.batch_size
@options.overrides
@options.plugins
def command(**asked: Any) -> None:
    """Save a fitted detector, with a threshold from the spec's id.calibration."""
    from oodbench.api.exporting import export

    with options.running_plugins():
        detector = export(**asked)
    kept = detector.about["kept_of_test"]
    click.echo(plain(f"{detector}\nIt keeps {kept:.2f}% of id.test. Saved as {detector.path}"))

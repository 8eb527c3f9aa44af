"""`oodbench check`."""

from typing import Any

import click

from oodbench.cli import options
from oodbench.progress import plain


@click.command("check")
@options.request_options
def command(**asked: Any) -> None:
    """Say what would run, what is missing or overlapping, and the disk needed."""
    from oodbench.engine.request import Request

    lines: list[str] = []
    try:
        with options.running_plugins(), Request(**asked).open() as context:
            from oodbench.engine.preflight import outlook, refuse_impossible

            lines += outlook(context)
            refuse_impossible(context)
    finally:
        click.echo(plain("".join(f"{line}\n" for line in lines)), nl=False)

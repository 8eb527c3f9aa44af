"""What several commands share."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import reduce
from pathlib import Path
from typing import Any

import click

from oodbench.errors import UserError

FOLDER = click.Path(file_okay=False, path_type=Path)
COUNT = click.IntRange(min=1)

data_root = click.option(
    "--data-root", type=FOLDER, metavar="DIR", help="Where named data sets live. [env: OODBENCH_DATA]"
)
cache_dir = click.option(
    "--cache-dir", type=FOLDER, metavar="DIR", help="Where the cache is kept. [env: OODBENCH_CACHE]"
)
plugins = click.option("--plugin", "plugins", multiple=True, metavar="FILE.py", help="Load plugins from a file.")
overrides = click.option(
    "--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Override part of the spec; the run is then partial."
)
device = click.option("--device", default="auto", help="cpu, cuda, cuda:N or mps. By default the best at hand.")
precision = click.option("--precision", default="fp32", help="Of the network: fp32 (the default), tf32, bf16 or fp16.")
batch_size = click.option("--batch-size", type=COUNT, metavar="N", help="Samples per pass through the network.")

_REQUEST = (
    click.argument("spec"),
    data_root,
    cache_dir,
    device,
    precision,
    batch_size,
    click.option("--loaders", type=click.IntRange(min=0), metavar="N", help="Processes that decode images."),
    click.option("--only", multiple=True, metavar="A,B", help="Run just these postprocessors."),
    click.option(
        "--limit", type=COUNT, metavar="N", help="Use at most N samples of each set; the run is then partial."
    ),
    overrides,
    click.option("--skip-missing", is_flag=True, help="Run without what is missing; the run is then partial."),
    click.option("--skip-broken", is_flag=True, help="Run without files that are broken; the run is then partial."),
    plugins,
)


def request_options(command: Callable[..., Any]) -> Callable[..., Any]:
    return reduce(lambda inner, option: option(inner), reversed(_REQUEST), command)


@contextmanager
def running_plugins() -> Iterator[None]:
    """Standard output is for results, so what plugins print goes to standard error. Nor may they end the command."""
    real = sys.stdout is sys.__stdout__  # compiled code and child processes write to the descriptor itself
    saved = os.dup(1)
    try:
        os.dup2(2 if real else 1, 1)
        with redirect_stdout(sys.stderr):
            yield
    except SystemExit as error:
        raise UserError(f"A plugin called sys.exit({'' if error.code is None else repr(error.code)}).") from error
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)

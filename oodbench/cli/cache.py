"""`oodbench cache`."""

import re
import time
from pathlib import Path

import click
from tabulate import tabulate

from oodbench.cache.files import remove
from oodbench.cache.store import KINDS, Cache, in_words
from oodbench.cli import options

# The names that oodbench gives. Anything else in its folder is someone else's.
OWN_NAME = re.compile(r"\.?[0-9a-f]{32}((-\d+)?-unfinished|\.part)?")


@click.group("cache", invoke_without_command=True)
@options.cache_dir
@click.pass_context
def command(context: click.Context, cache_dir: Path | None) -> None:
    """Show or prune the cache."""
    context.obj = cache_dir
    if context.invoked_subcommand is None:
        context.invoke(show)


@command.command()
@options.cache_dir
@click.pass_obj
def show(outer: Path | None, cache_dir: Path | None) -> None:
    """Show the size of each kind of entry."""
    cache = Cache(cache_dir or outer)
    sizes = {kind: [size for _, size, _ in cache.entries(kind)] for kind in KINDS}
    sizes["total"] = [size for listed in sizes.values() for size in listed]
    rows = [(kind, f"{len(listed):,}", in_words(sum(listed))) for kind, listed in sizes.items()]
    click.echo(f"{cache.folder}\n\n{tabulate(rows, ['kind', 'entries', 'size'], colalign=('left', 'right', 'right'))}")


@command.command()
@options.cache_dir
@click.option("--older-than", type=click.FloatRange(min=0), default=30, metavar="DAYS", show_default=True)
@click.option("--all", "everything", is_flag=True, help="Remove every entry.")
@click.pass_obj
def prune(outer: Path | None, cache_dir: Path | None, older_than: float, everything: bool) -> None:
    """Remove the entries that have not been used for a time. Results under --out are never touched."""
    cache, cutoff = Cache(cache_dir or outer), time.time() - older_than * 86_400
    entries = [entry for kind in KINDS for entry in cache.entries(kind) if OWN_NAME.fullmatch(entry[0].name)]
    stale = {path: size for path, size, used in entries if everything or used < cutoff}
    for path in stale:
        remove(path)
    click.echo(f"Removed {len(stale):,} of {len(entries):,} entries, {in_words(sum(stale.values()))}.")

"""The `oodbench` command. Each subcommand is a module with a `command`, imported only when it is needed."""

import io
import os
import sys
from importlib import import_module
from typing import Any

import click

from oodbench.errors import DISK_FULL, UserError
from oodbench.progress import say

COMMANDS = ("run", "check", "list", "fetch", "compare", "table", "leaderboard", "export", "detect", "plugin", "cache")
BAD_INPUT, INTERRUPTED = 2, 130


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            say("Interrupted. What was finished is kept: run the same command to go on.")
            sys.exit(INTERRUPTED)
        except BrokenPipeError:
            raise
        except (UserError, OSError) as error:
            if os.environ.get("OODBENCH_TRACEBACK"):
                raise
            say(f"error: {_in_words(error) if isinstance(error, OSError) else error}")
            sys.exit(BAD_INPUT)


def _in_words(error: OSError) -> str:
    message = f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror or error}."
    if error.errno in DISK_FULL:
        message += " The disk is full. Free some space (`oodbench cache prune`) and run again: finished work is kept."
    return message


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="oodbench", prog_name="oodbench")
def main() -> None:
    """Benchmark out-of-distribution detectors. Start with: oodbench run quickstart"""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # a pipe on Windows would refuse σ and users' own names

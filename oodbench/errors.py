"""The errors that reach a user as a message, not as a traceback."""

import errno
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path

DISK_FULL = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
# What is caught around a plugin's code. Its `sys.exit()` is a failure like any other.
FAILURES = Exception, SystemExit


class UserError(Exception):
    """A bad spec, file or command. The message names the cause and the next step."""


class SpecError(UserError):
    """A mistake in a spec."""


class BrokenPlugin(UserError):
    """A plugin that cannot be loaded."""


class DataError(UserError):
    """A file that cannot be used as it is."""


class MissingError(DataError):
    """Data or weights that are not there. `--skip-missing` runs without them."""

    def __init__(self, what: str, path: Path, remedy: str = "") -> None:
        super().__init__(what, path, remedy)
        self.what, self.path, self.remedy = what, path, remedy

    def __str__(self) -> str:
        return f"{self.what}: not found at {self.path}. {self.remedy}".strip()


class Skip(Exception):
    """A method cannot apply to this model, data or grid point. The message is the reason that the results show."""


def suggest(name: object, valid: Iterable[str]) -> str:
    """The sentence that follows "unknown name": the nearest valid one, or else all of them."""
    names = sorted(valid)
    if nearest := get_close_matches(str(name).lower(), names, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(names)}." if names else "There are none to choose from."


def explain(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def ends_run(error: BaseException) -> bool:
    """Bad data and a full disk are no plugin's fault, and would fail every entry alike."""
    full = isinstance(error, OSError) and error.errno in DISK_FULL
    return full or (isinstance(error, UserError) and not isinstance(error, BrokenPlugin))

"""Versioned JSON files: written the same way every time, and checked when they are read."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from oodbench.cache.files import aside
from oodbench.errors import DataError


def jsonable(value: Any) -> Any:
    """What JSON holds in place of a NumPy value, a path or a date."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


def write_document(path: Path, kind: str, version: int, content: dict[str, Any]) -> None:
    document = {"format": f"oodbench-{kind}", "version": version, **content}
    write_text(path, _layout(document) + "\n")


def write_text(path: Path, text: str) -> None:
    """Write aside and rename, so that a failure leaves the earlier file whole."""
    with aside(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace", newline="\n")


def _layout(value: Any, margin: str = "\n") -> str:
    """Indented JSON with each list of plain values on one line, which keeps a file short enough to review."""
    inner = margin + " "
    if isinstance(value, dict) and value:
        members = (f"{json.dumps(str(key))}: {_layout(member, inner)}" for key, member in value.items())
        return "{" + inner + f",{inner}".join(members) + margin + "}"
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return "[" + inner + f",{inner}".join(_layout(member, inner) for member in value) + margin + "]"
    return json.dumps(value, separators=(",", ":"), default=jsonable)


@contextmanager
def read_document(path: Path, kind: str, version: int) -> Iterator[dict[str, Any]]:
    """A file's content. Whatever proves wrong with it inside the block becomes an error that names the file."""
    try:
        document = json.loads(path.read_bytes())
        if not isinstance(document, dict) or document.pop("format", None) != f"oodbench-{kind}":
            raise DataError(f"{path} is not an oodbench {kind} file.")
        if (found := document.pop("version")) > version:
            raise DataError(f"{path} has format version {found}, and this oodbench reads up to {version}. Upgrade it.")
        yield document
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}.") from error
    except ValidationError as error:
        first = error.errors()[0]
        parts = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
        problem = ": ".join(filter(None, parts))
        raise DataError(f"{path} is damaged: {problem}.") from error
    except KeyError as error:
        raise DataError(f"{path} is damaged: {error} is missing.") from error
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise DataError(f"{path} is damaged: {error}.") from error

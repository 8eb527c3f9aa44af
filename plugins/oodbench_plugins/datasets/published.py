"""What the published data sets share: being found under the data root, or saying how to get there."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from oodbench import DataError, MissingError, Samples, UserError, watch

FETCH = "Run `oodbench fetch` on this spec, or choose another folder with --data-root."


def locate(what: str, root: Path, places: Sequence[str], remedy: str = FETCH) -> Path:
    """The first of some files or folders under the data root that is there. An empty folder is not."""
    for place in places:
        watch(path := root / place)
        if _is_present(path):
            return path
    elsewhere = f"Nor is it at {', '.join(places[1:])}. " if places[1:] else ""
    raise MissingError(what, root / places[0], elsewhere + remedy)


def _is_present(path: Path) -> bool:
    if not path.is_dir():
        return path.exists()
    with os.scandir(path) as entries:
        return any(not entry.name.startswith(".") for entry in entries)


@contextmanager
def parsing(path: Path, kind: str) -> Iterator[None]:
    """Blame the file for whatever its parser raises: for damaged input, that can be any exception at all."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        raise DataError(f"{path} cannot be read as {kind} ({error}). Delete it and run `oodbench fetch`.") from error


def with_class_names(samples: Samples, names: Sequence[str]) -> Samples:
    """Name numbered classes. They keep their order, which is that of the columns of a network trained on them."""
    return replace(samples, labels=samples.labels_in({str(i): i for i in range(len(names))}), classes=tuple(names))


def counted(samples: Samples, official: int, path: Path) -> Samples:
    """Warn that a partial or altered copy is about to go by the published set's name."""
    if len(samples) != official:
        warnings.warn(
            f"{path} gives {len(samples):,} images where the published set has {official:,}, "
            "so results on it are not comparable with published ones.",
            stacklevel=1,
        )
    return samples


def google_drive(file_id: str) -> str:
    return f"https://drive.google.com/uc?id={file_id}"

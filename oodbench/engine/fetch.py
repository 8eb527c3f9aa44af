"""Downloading a spec's public data sets and files. A file gets its place under the data root only once it is whole."""

import hashlib
import shutil
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import gdown
from filelock import FileLock
from gdown.exceptions import DownloadError

from oodbench import progress
from oodbench.cache.files import remove
from oodbench.contract.parameters import nested
from oodbench.contract.plugins import Dataset, Download
from oodbench.data.archives import ArchiveError, check_size, unpack
from oodbench.errors import DataError, MissingError, UserError
from oodbench.spec.spec import Spec

RETRIES = 3
TIMEOUT = 60  # seconds without a byte
STAGING = ".oodbench-fetch"


def fetch_spec(spec: Spec) -> None:
    """Bring all that is absent and can be brought. Then raise one error for whatever is left to the user."""
    failures: dict[str, str] = {}  # by address, so that each is tried once
    problems: list[str] = []
    for dataset in _sources(spec):
        try:
            with warnings.catch_warnings(action="ignore"):  # `check` and `run` report what a data set warns of
                _complete(dataset, spec.data_root, failures)
        except UserError as error:
            problems.append(str(error))
    for download in spec.downloads:
        try:
            fetch(download, spec.data_root)
        except DataError as error:
            problems.append(str(error))
    if problems:
        raise DataError("\n- ".join(["Some data could not be fetched:", *dict.fromkeys(problems)]))


def _sources(spec: Spec) -> list[Dataset]:
    """The distinct data sets that read files themselves, not through one that they wrap."""

    def within(value: object) -> list[Dataset]:
        return [item for item in nested(value) if isinstance(item, Dataset)]

    datasets = within([entry.dataset for sets in (spec.sets, *spec.folds.values()) for entry in sets.values()])
    return list({repr(each): each for each in datasets if each.downloads() or not within(each.params)}.values())


def _complete(dataset: Dataset, root: Path, failures: dict[str, str]) -> None:
    for download in dataset.downloads():
        with suppress(MissingError):
            dataset.load(root)  # it may be there in another layout than that of its download
            return
        if download.url in failures and not _is_there(root / download.provides):
            raise DataError(failures[download.url])
        try:
            fetch(download, root)
        except DataError as error:
            failures[download.url] = str(error)
            raise
    dataset.load(root)


def fetch(download: Download, root: Path) -> None:
    """Bring one file or archive, unless what it provides is there."""
    target = root / download.provides
    if _is_there(target):
        return
    try:
        with _staging(root, target) as staging:
            if _is_there(target):  # another process brought it meanwhile
                return
            _transfer(download, file := staging / "download")
            _verify(download, file)
            if download.unpack_to is None:
                _move_in(file, target, ())
                return
            progress.say(f"Unpacking {download.provides}")
            (unpacked := staging / "unpacked").mkdir()
            unpack(file, unpacked, target.name)
            route = target.relative_to(root / download.unpack_to)
            if not _is_there(unpacked / route):
                raise ArchiveError(f"it does not hold {route}")
            _move_in(unpacked, root / download.unpack_to, route.parts)
    except (ArchiveError, DownloadError, OSError) as error:
        reason = " ".join(str(error).split()).rstrip(".")
        action = "save it as" if download.unpack_to is None else f"unpack it in {root / download.unpack_to} to give"
        raise DataError(
            f"{download.url} was not fetched ({reason}). Try again, or download it by hand and {action} {target}."
        ) from error


def _is_there(path: Path) -> bool:
    """Other tools leave an empty folder where a download failed."""
    return any(not entry.name.startswith(".") for entry in path.iterdir()) if path.is_dir() else path.exists()


@contextmanager
def _staging(root: Path, target: Path) -> Iterator[Path]:
    """An empty folder on the target's file system, for one process at a time."""
    root.mkdir(parents=True, exist_ok=True)
    folder = next(parent for parent in target.parents if parent.is_dir()) / STAGING
    with FileLock(root / f"{STAGING}.lock"):
        remove(folder)  # what a killed process left
        folder.mkdir()
        try:
            yield folder
        finally:
            remove(folder)


def _transfer(download: Download, file: Path) -> None:
    with ExitStack() as stack:
        advance: Callable[[int], None] | None = None
        shown = 0

        def report(done: int, total: int | None) -> None:
            nonlocal advance, shown
            check_size(max(done, total or 0))
            advance = advance or stack.enter_context(progress.bar(f"Fetching {download.provides}", total or 0, "bytes"))
            advance(done - shown)
            shown = done

        # gdown gets past Google Drive's confirmation page, and resumes a broken transfer from any server.
        gdown.download(
            download.url, str(file), quiet=True, use_cookies=False, progress=report, timeout=TIMEOUT, retries=RETRIES
        )


def _verify(download: Download, file: Path) -> None:
    with file.open("rb") as content:
        start = content.read(1024).lower()
        if not start:
            raise ArchiveError("it is empty")
        if start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"<!", b"<html", b"<head", b"<body")):
            raise ArchiveError("the server sent a web page in its place")
        if download.md5:
            content.seek(0)
            found = hashlib.file_digest(content, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
            if found != download.md5:
                raise ArchiveError(f"its MD5 checksum is {found}, not the published {download.md5}")


def _move_in(source: Path, target: Path, route: tuple[str, ...]) -> None:
    """Add what `target` lacks and replace nothing. What `route` leads to goes last, as it marks the whole as done."""
    if route:
        for entry in source.iterdir():
            if entry.name != route[0]:
                _move_in(entry, target / entry.name, ())
        _move_in(source / route[0], target / route[0], route[1:])
    elif not _is_there(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.is_dir():  # empty but for hidden files, or a link to such a folder: it stays, and is filled
            for entry in source.iterdir():
                _move_in(entry, target / entry.name, ())
        else:
            shutil.move(source, target)

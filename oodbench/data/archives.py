"""Unpacking of zip, tar and gzip files, which can write only plain files, only in their folder, and only so much."""

import gzip
import tarfile
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

MAX_BYTES = 500 * 10**9
MAX_FILES = 20_000_000


class ArchiveError(Exception):
    """Why a file is refused, as a clause that starts with "it"."""


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise ArchiveError(f"it is over the limit of {MAX_BYTES / 10**9:g} GB")


def unpack(archive: Path, folder: Path, lone_name: str) -> None:
    """Unpack into an empty folder. A gzip file that holds no tar becomes the one file `lone_name`."""
    with archive.open("rb") as file:
        start = file.read(2)
    try:
        if start == b"PK":
            _unzip(archive, folder)
        elif start == b"\x1f\x8b" and not _holds_tar(archive):
            _gunzip(archive, folder / lone_name)
        else:
            _untar(archive, folder)
    except (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ArchiveError(f"it is cut short, damaged or no archive: {str(error).splitlines()[0]}") from error


@dataclass
class _Tally:
    size: int = 0
    files: int = 0

    def admit(self, name: str, size: int) -> None:
        path = PureWindowsPath(name)  # which knows both separators, and drives
        if path.anchor or ".." in path.parts:
            raise ArchiveError(f"it would write '{name}', outside its folder")
        self.size, self.files = self.size + size, self.files + 1
        check_size(self.size)
        if self.files > MAX_FILES:
            raise ArchiveError(f"it is over the limit of {MAX_FILES:,} files")


def _unzip(archive: Path, folder: Path) -> None:
    tally = _Tally()
    with zipfile.ZipFile(archive) as members:
        for member in members.infolist():
            tally.admit(member.filename, member.file_size)
        members.extractall(folder)


def _untar(archive: Path, folder: Path) -> None:
    tally = _Tally()

    def admit(member: tarfile.TarInfo, destination: str) -> tarfile.TarInfo:
        tally.admit(member.name, member.size)
        if not (member.isfile() or member.isdir()):
            raise ArchiveError(f"it holds '{member.name}', which is a link or a device")
        return tarfile.data_filter(member, destination)

    with tarfile.open(archive) as members:
        members.extractall(folder, filter=admit)
        # tarfile takes a cut between two members for the end. A whole archive closes with a second block of zeros.
        if not members.fileobj or not members.fileobj.read(1 << 20).startswith(bytes(tarfile.BLOCKSIZE)):
            raise EOFError("its end is missing")


def _holds_tar(archive: Path) -> bool:
    with gzip.open(archive) as content:
        return content.read(tarfile.BLOCKSIZE)[257:262] == b"ustar"


def _gunzip(archive: Path, target: Path) -> None:
    with gzip.open(archive) as content, target.open("wb") as file:
        while block := content.read(1 << 20):
            check_size(file.tell() + len(block))
            file.write(block)

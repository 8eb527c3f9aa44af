"""Images in a folder, and the listing that every folder-shaped data set shares."""

import os
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from oodbench import IMAGE_SUFFIXES, DataError, Dataset, MissingError, Samples

Listing = list[tuple[tuple[str, ...], list[str]]]  # the folders that lead to some images, and the images' names

_IMAGES = tuple(IMAGE_SUFFIXES)
_NOTES = (".txt", ".md", ".csv", ".tsv", ".json", ".xml", ".yaml", ".yml", ".html", ".ini", ".db", "readme", "license")
_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "lost+found"}
_WRAPPERS = {"images", "image", "imgs", "img", "data", "jpegimages", "photos", "train", "val", "test"}
_STRAYS, _STRAY_SHARE = 2, 0.02  # so many pictures beside a wrapper make no class of it


class Folder(Dataset):
    """Images in a folder, flat or in class folders."""

    path: Path
    pixel_range: tuple[float, float] | None = None  # black and white of images with more than 8 bits

    watches_files = True

    def load(self, root: Path) -> Samples:
        if self.path.is_file():
            raise DataError(f"{self.path} is a file, not a folder. If it is an archive, unpack it first.")
        if not self.path.exists():
            raise MissingError("A folder of images", self.path, "Correct `path`, which starts at the spec's folder.")
        return read_folder(self.path, self.pixel_range)


def read_folder(folder: Path, pixel_range: tuple[float, float] | None = None) -> Samples:
    """Every image below a folder. Its class is the first folder on the way to it, wrappers such as `images/` aside."""
    listing = _list_images(folder)
    main = _without_strays(listing)
    wrappers = _count_wrappers(main, folder.name)
    wrapper = main[0][0][:wrappers]
    shortened = wrappers if all(route[:wrappers] == wrapper for route, _ in listing) else 0
    paths: list[str] = []
    ids: list[str] = []
    labels: list[str] = []
    for route, names in listing:
        start, short_start = os.path.join(folder, *route, ""), "".join(f"{step}/" for step in route[shortened:])
        paths += [start + name for name in names]
        ids += [short_start + name for name in names]
        classed = route[:wrappers] == wrapper and route[wrappers:]
        labels += [_class_name(route[wrappers]) if classed else ""] * len(names)
    for name in sorted(_WRAPPERS.intersection(labels)):
        if len({route[wrappers + 1 :][:1] for route, _ in listing if route[wrappers:][:1] == (name,)} - {()}) > 1:
            warnings.warn(
                f"The folder '{name}' is one class. If its folders are the classes, end `path` with it.", stacklevel=1
            )
    return Samples.from_files(paths, labels, ids, pixel_range)


def _class_name(folder_name: str) -> str:
    # macOS stores an accent as a letter of its own, which would make one class two.
    return str(int(folder_name)) if folder_name.isdecimal() else unicodedata.normalize("NFC", folder_name)


def _without_strays(listing: Listing, depth: int = 0) -> Listing:
    """Without the few pictures, such as a cover, that lie beside a folder which holds all the rest."""
    counts = Counter[str]()
    for route, names in listing:
        counts[route[depth] if route[depth:] else ""] += len(names)
    folders = [name for name, _ in counts.most_common() if name]
    if not folders or counts[folders[0]] < counts[""]:
        return listing
    inside = [(route, names) for route, names in listing if route[depth:][:1] == (folders[0],)]
    holds_classes = folders[0].lower() in _WRAPPERS and len({route[: depth + 2] for route, _ in inside}) > 1
    few_outside = counts.total() - counts[folders[0]] <= max(_STRAYS, _STRAY_SHARE * counts.total())
    if len(folders) == 1 or (holds_classes and few_outside and not _WRAPPERS.intersection(folders[1:])):
        return _without_strays(inside, depth + 1)
    return listing


def _count_wrappers(listing: Listing, folder_name: str) -> int:
    """How many leading folders hold everything and name no class. A lone `cat/` full of images is still a class."""
    first, last = listing[0][0], listing[-1][0]
    if first != last:
        return next((depth for depth, step in enumerate(first) if step != last[depth]), len(first))
    classes = [depth for depth, step in enumerate(first) if step.lower() not in _WRAPPERS and step != folder_name]
    return max(classes, default=len(first))


def _list_images(folder: Path) -> Listing:
    others: list[str] = []
    try:
        listing = list(_walk(os.fspath(folder), (), (os.path.realpath(folder),), others))
    except OSError as error:
        raise DataError(f"{error.filename} cannot be listed: {error.strerror}.") from error
    if not listing:
        found = f", only other files such as {min(others)}" if others else ""
        raise DataError(f"{folder} holds no images{found}. Put PNG, JPEG or other image files there.")
    if others:
        warnings.warn(
            f"Left out {len(others):,} file(s) without an image's suffix, such as {min(others)}.", stacklevel=1
        )
    return listing


def _walk(
    folder: str, route: tuple[str, ...], trail: tuple[str, ...], others: list[str]
) -> Iterator[tuple[tuple[str, ...], list[str]]]:
    """`trail` has the real paths of the folders that led here. Files of unknown kinds are added to `others`."""
    images, folders = [], []
    with os.scandir(folder) as entries:
        for entry in entries:
            name = entry.name
            if name[0] == "." or name in _SYSTEM_FOLDERS:
                continue
            if name.lower().endswith(_IMAGES) and not entry.is_dir(follow_symlinks=False):
                images.append(name)
            elif os.path.isdir(entry):
                folders.append(name)
            elif not name.lower().endswith(_NOTES):
                if not os.path.exists(entry):
                    raise DataError(f"{entry.path} is a link that leads nowhere. Mend or remove it.")
                others.append(entry.path)
    if images:
        yield route, sorted(images)
    for name in sorted(folders, key=lambda name: (int(name) if name.isdecimal() else -1, _class_name(name), name)):
        inner = os.path.join(folder, name)
        real = os.path.realpath(inner)
        loops = any(os.path.join(step, "").startswith(os.path.join(real, "")) for step in trail)
        if not loops:
            yield from _walk(inner, (*route, name), (*trail, real), others)

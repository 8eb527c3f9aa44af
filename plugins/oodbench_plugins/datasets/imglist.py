"""Lists of image files with their labels, as OpenOOD writes them."""

import ast
import os
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from oodbench import IMAGE_SUFFIXES, DataError, Dataset, MissingError, Samples, watch

_IMAGES = tuple(IMAGE_SUFFIXES)


class ImageList(Dataset):
    """Images named by a text file of `relative/path label` lines, as in OpenOOD."""

    path: Path
    root: Path | None = None  # where the list's paths start; by default its own folder
    pixel_range: tuple[float, float] | None = None  # black and white of images with more than 8 bits

    watches_files = True
    unwatched = ("root",)

    def load(self, root: Path) -> Samples:
        if not self.path.exists():
            raise MissingError("An image list", self.path, "Correct `path`, which starts at the spec's folder.")
        folder, (names, labels) = self.root or self.path.parent, read_list(self.path)
        watch(first := folder / names[0])
        if not any(os.path.exists(os.path.join(folder, name)) for name in names):
            what = f"All {len(names):,} images of {self.path.name}, such as this one"
            raise MissingError(what, first, "Set `root` to the folder where the list's paths start.")
        return listed_images(folder, names, labels, self.pixel_range)


def listed_images(
    folder: Path, names: Sequence[str], labels: Sequence[int | str], pixel_range: tuple[float, float] | None = None
) -> Samples:
    start = os.path.join(folder, "")
    paths = [name if os.path.isabs(name) else start + name for name in names]
    return Samples.from_files(paths, labels, names, pixel_range)


def read_lines(path: Path) -> list[str]:
    """The lines of a text file, stripped. Blank ones are kept, so that a position gives a line number."""
    return [line.strip() for line in read_text(path).split("\n")]


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise DataError(f"{path} is not UTF-8 text. Save it again with that encoding.") from error
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}.") from error


def read_list(path: Path) -> tuple[list[str], list[int | str]]:
    """The paths and labels of a list. One with no labels at all is unlabelled, as is a label of -1."""
    lines = read_lines(path)
    if not any(lines):
        raise DataError(f"{path} lists no images. Give it one `relative/path label` line for each.")
    if all(line.lower().endswith(_IMAGES) for line in lines if line):
        lines = [line and f"{line} -1" for line in lines]
    names, labels = [], []
    for number, line in enumerate(lines, 1):
        if not line:
            continue
        try:
            name, label = _split(line)
        except (ValueError, SyntaxError, KeyError, TypeError) as error:
            raise DataError(
                f"{path}, line {number}: '{line[:200]}' is not a path, a space and a whole number. "
                "Write it as in `birds/001.jpg 3`, with -1 for an image of no class."
            ) from error
        names.append(name.replace("\\", "/"))
        labels.append(label)
    return names, labels


def _split(line: str) -> tuple[str, int | str]:
    """Cut at the last space, since a path may hold others."""
    if line[-1] == "}":
        start = line.rindex("{")
        return line[:start].rstrip(), _grouped_class(line[start:])
    name, label = line.rsplit(None, 1)
    if name.rpartition(" ")[2].isdecimal():
        raise ValueError("two labels")
    return name, int(label)


@lru_cache(maxsize=65536)
def _grouped_class(label: str) -> str:
    """OpenOOD's lists for MOS number each class within its group, so only the pair identifies it."""
    return "{group_label}/{class_label}".format_map(ast.literal_eval(label))

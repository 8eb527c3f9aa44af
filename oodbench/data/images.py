"""Decoding of image files: however a picture is stored, it comes out upright, opaque and 8 bits deep."""

import io
import struct
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from oodbench.data.depth import Scale, kind_of, own_white
from oodbench.errors import DataError

IMAGE_SUFFIXES = frozenset(
    {".apng", ".avif", ".bmp", ".gif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".mpo", ".pbm", ".pgm", ".png"}
    | {".pnm", ".ppm", ".tga", ".tif", ".tiff", ".webp"}
    # Pillow alone cannot decode these. They count as images so that they are refused by name, not passed over.
    | {".heic", ".heif", ".jxl"}
)
MAX_PIXELS = 175_000_000
KINDS = {1: "integers", 2: "floats"}  # of deep images, as `survey` numbers them

Opener = Callable[[], BinaryIO]
_UNREADABLE = OSError, ValueError, SyntaxError, EOFError, struct.error
_END_OF_JPEG = b"\xff\xd9"
# Of 16-bit colour, Pillow keeps each value's high byte. Told of the other byte order, it keeps the low one.
_OTHER_ORDER = {";16B": ";16L", ";16L": ";16B", ";16N": ";16B" if sys.byteorder == "little" else ";16L"}

# By EXIF orientation. Pillow's exif_transpose also rewrites the metadata, which fails on many cameras' files.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class BrokenImage(DataError):
    """A file that gives no picture. `--skip-broken` runs without it."""


def read_image(path: str | Path, pixel_range: tuple[float, float] | None = None) -> Image.Image:
    """An image file, or its first frame, as 8-bit RGB or greyscale.

    `pixel_range` is black and white in a file of more bits; by default, the range of its type.
    """
    scale = Scale({}) if pixel_range is None else Scale.given(pixel_range)
    return decode(lambda: open(path, "rb"), str(path), lambda: scale)


def decode(opener: Opener, name: str, scale: Callable[[], Scale]) -> Image.Image:
    """The scale is asked for only if the image is deep."""
    try:
        with strictly(), opener() as file:
            return _plain(*_load(file), scale)
    except Image.DecompressionBombError as error:
        raise BrokenImage(f"{name} has over {MAX_PIXELS:,} pixels. Scale it down, or cut it into tiles.") from error
    except UnidentifiedImageError as error:
        raise BrokenImage(f"{name} is not an image of a known format. Save it as PNG or JPEG, or remove it.") from error
    except _UNREADABLE as error:
        raise BrokenImage(f"{name} cannot be read as an image ({error}). Replace or remove it.") from error


def survey(opener: Opener) -> tuple[float, float, float, float]:
    """A deep image's kind, least and greatest value, and own white. Zeros for any other, which is not decoded."""
    try:
        with opener() as file:
            start = file.read(25)
            if start.startswith(b"\xff\xd8") or (start.startswith(b"\x89PNG") and start[24:] != b"\x10"):
                return 0, 0, 0, 0
            with strictly():
                image = Image.open(file)
                values = _load(file)[1] if image.mode.startswith(("I", "F")) or _low_bytes(image) else None
    except (*_UNREADABLE, Image.DecompressionBombError):  # reading it will say why
        values = None
    if values is None or not np.isfinite(values).all():
        return 0, 0, 0, 0
    code = next(code for code, kind in KINDS.items() if kind == kind_of(values))
    return code, values.min(), values.max(), own_white(values)


def plain_image(image: Image.Image, scale: Callable[[NDArray[Any]], Scale] = lambda _: Scale({})) -> Image.Image:
    """An opened image as `read_image` would give it. `scale` is given the values of a deep one."""
    values = _deep_grey(_checked(image))
    return _plain(image, values, partial(scale, values))  # type: ignore[arg-type]


@contextmanager
def strictly() -> Iterator[None]:
    # Some libraries turn this on for the whole process, and half a file would then pass as a half-grey picture.
    lenient, ImageFile.LOAD_TRUNCATED_IMAGES = ImageFile.LOAD_TRUNCATED_IMAGES, False
    try:
        # Pillow warns of odd metadata and of large images, and neither changes the picture.
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        ImageFile.LOAD_TRUNCATED_IMAGES = lenient


def _checked(image: Image.Image) -> Image.Image:
    if image.format == "EPS":  # a program, which Pillow would have Ghostscript run
        raise UnidentifiedImageError
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    return image


def _load(file: BinaryIO) -> tuple[Image.Image, NDArray[Any] | None]:
    """The image, and its values if it is deep."""
    image = Image.open(file)
    _checked(image)
    if tiles := _low_bytes(image):
        high, low = np.asarray(image), Image.open(file)
        low.tile = tiles
        return image, (high.astype(np.uint16) << 8 | np.asarray(low))[..., :3]
    try:
        image.load()
    except OSError:
        if image.format == "JPEG" and (whole := _with_end_marker(file)):
            return whole, None
        raise
    return image, _deep_grey(image)


def _deep_grey(image: Image.Image) -> NDArray[Any] | None:
    # A PNM file states its white, and Pillow has scaled that to 65,535.
    stated = image.format == "PPM" and image.mode == "I"
    return np.asarray(image) if image.mode.startswith(("I", "F")) and not stated else None


def _low_bytes(image: ImageFile.ImageFile) -> list[Any]:
    """For 16-bit colour, the instructions that would have Pillow decode the low bytes."""
    tiles = []
    for tile in image.tile if image.format in ("PNG", "TIFF") else ():
        layout, *rest = tile.args if isinstance(tile.args, tuple) else [str(tile.args)]
        if layout[:-4] in ("RGB", "RGBA", "RGBX") and layout[-4:] in _OTHER_ORDER:
            swapped = layout[:-4] + _OTHER_ORDER[layout[-4:]]
            tiles.append(tile._replace(args=(swapped, *rest) if rest else swapped))
    return tiles


def _with_end_marker(file: BinaryIO) -> Image.Image | None:
    """A JPEG that lacks only its end marker has all its pixels, so no bytes that are put before one can change them."""
    file.seek(0)
    content = file.read().removesuffix(b"\xff")
    endings = _END_OF_JPEG, b"\x5a\xa7" * 64 + _END_OF_JPEG, b"\xc3\x3d" * 64 + _END_OF_JPEG
    images = [Image.open(io.BytesIO(content + ending)) for ending in endings]
    # After a cut at a restart marker the decoder skips such bytes, and fills the rest with mid-grey.
    filled = (np.asarray(images[0])[-1, -8:] == 128).all() and b"\xff\xdd" in content
    return images[0] if len({image.tobytes() for image in images}) == 1 and not filled else None


def _plain(image: Image.Image, values: NDArray[Any] | None, scale: Callable[[], Scale]) -> Image.Image:
    image.load()
    turn = _TURNS.get(_orientation(image))
    if values is not None:
        pixels = scale().eight_bits(values)
        image = Image.fromarray(np.dstack([pixels, np.asarray(image)[..., 3]]) if image.mode == "RGBA" else pixels)
    elif image.mode == "I":
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert(mode)
    return image if turn is None else image.transpose(turn)


def _orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, TypeError, ValueError, struct.error):  # viewers ignore damaged metadata too
        return 1

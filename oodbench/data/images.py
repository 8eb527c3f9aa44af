"""Decoding of image files: however a picture is stored, it comes out upright, opaque and 8 bits deep."""

import struct
import warnings
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from oodbench.errors import DataError

IMAGE_SUFFIXES = frozenset(
    {".apng", ".avif", ".bmp", ".gif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".mpo", ".pbm", ".pgm", ".png"}
    | {".pnm", ".ppm", ".tga", ".tif", ".tiff", ".webp"}
    # Pillow alone cannot decode these. They count as images so that they are refused by name, not passed over.
    | {".heic", ".heif", ".jxl"}
)
MAX_PIXELS = 175_000_000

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


def read_image(path: str | Path) -> Image.Image:
    """An image file, or its first frame, as 8-bit RGB or greyscale."""
    # Some libraries turn this on for the whole process, and half a file would then pass as a half-grey picture.
    lenient, ImageFile.LOAD_TRUNCATED_IMAGES = ImageFile.LOAD_TRUNCATED_IMAGES, False
    try:
        # Pillow warns of odd metadata and of large images, and neither changes the picture.
        with warnings.catch_warnings(action="ignore"), open(path, "rb") as file:
            return plain_image(Image.open(file))
    except Image.DecompressionBombError as error:
        raise DataError(f"{path} has over {MAX_PIXELS:,} pixels. Scale it down, or cut it into tiles.") from error
    except UnidentifiedImageError as error:
        raise DataError(f"{path} is not an image of a known format. Save it as PNG or JPEG, or remove it.") from error
    except (OSError, ValueError, SyntaxError, EOFError, struct.error) as error:
        raise DataError(f"{path} cannot be read as an image ({error}). Replace or remove it.") from error
    finally:
        ImageFile.LOAD_TRUNCATED_IMAGES = lenient


def plain_image(image: Image.Image) -> Image.Image:
    """An opened image as `read_image` would give it."""
    if image.format == "EPS":  # a program, which Pillow would have Ghostscript run
        raise UnidentifiedImageError
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    image.load()
    turn = _TURNS.get(_orientation(image))
    if image.mode.startswith(("I", "F")):
        image = _eight_bits(image)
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


def _eight_bits(image: Image.Image) -> Image.Image:
    """Rescale deep greyscale, which Pillow's own conversion would clip at 255."""
    values = np.asarray(image)
    low, high = values.min(), values.max()
    if not 0 <= low <= high <= (255 if image.mode == "F" else 65535):
        raise ValueError(f"its values run from {low} to {high}, so black and white are not known")
    # Floats and 32-bit integers declare no white, so the smallest usual range that holds the values is taken.
    if image.mode == "F":
        values = np.rint(values * 255 if high <= 1 else values)
    elif image.mode != "I" or image.format == "PPM" or high > 255:
        values = values >> 8
    return Image.fromarray(values.astype(np.uint8))

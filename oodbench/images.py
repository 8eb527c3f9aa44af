"""Decoding of image files."""

from pathlib import Path

from PIL import Image

from oodbench.errors import DataError

IMAGE_SUFFIXES = frozenset({".bmp", ".gif", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp"})


def read_image(path: str | Path) -> Image.Image:
    """An image file as 8-bit RGB or greyscale."""
    try:
        with Image.open(path) as image:
            return image.convert("L" if image.mode == "L" else "RGB")
    except OSError as error:
        raise DataError(f"{path} cannot be read as an image ({error}). Replace or remove it.") from error

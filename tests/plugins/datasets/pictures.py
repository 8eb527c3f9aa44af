"""Small image files, each with content of its own."""

import zlib

import numpy as np
from PIL import Image


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def draw(folder, *names, side=8):
    """Write PNG content under each name. It depends on the file's stem alone, so a file can be moved or renamed."""
    for name in names:
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(noise(side, side, 3, seed=zlib.crc32(path.stem.encode()))).save(path, "PNG")
    return folder


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def class_names(samples):
    return [samples.classes[label] if label >= 0 else None for label in samples.labels]


def pixels(samples):
    return np.stack([samples.read(position) for position in range(len(samples))])

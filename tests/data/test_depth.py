import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from oodbench import DataError, Samples, digest_files
from oodbench.engine.request import Request
from tests.plugins.datasets.pictures import noise, pixels

GREY = noise(4, 6, 6)
GREY[:, 0, 0], GREY[3] = 255, GREY[3] // 8  # one is dark, and must stay so
WIDE = GREY.astype(np.uint16)


def saved(folder, images, suffix=".tif"):
    folder.mkdir(exist_ok=True)
    for number, image in enumerate(images):
        Image.fromarray(image).save(folder / f"{number}{suffix}")
    return sorted(folder.iterdir())


@pytest.mark.parametrize(
    ("images", "suffix"),
    [
        (WIDE, ".png"),
        (WIDE * 4, ".png"),
        (WIDE * 16, ".png"),
        (WIDE * 64, ".tif"),
        (WIDE * 257, ".png"),
        (GREY.astype(np.int32) * 16, ".tif"),
        (GREY.astype(np.float32), ".tif"),
        (np.where(GREY == 255, 1.01, GREY / 255).astype(np.float32), ".tif"),
    ],
)
def test_a_set_shows_its_own_white(tmp_path, images, suffix):
    samples = Samples.from_files(saved(tmp_path, images, suffix))
    assert np.array_equal(pixels(samples.take([3])), GREY[3:])
    assert np.array_equal(pixels(samples), GREY)


def test_twelve_bits_of_colour_are_read_whole(tmp_path):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    colour = np.dstack(WIDE[:3])
    rows = b"".join(b"\0" + (row * 16).astype(">u2").tobytes() for row in colour)
    chunks = b"IHDR" + struct.pack(">IIBBBBB", 6, 6, 16, 2, 0, 0, 0), b"IDAT" + zlib.compress(rows), b"IEND"
    (path := tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks)))
    assert np.array_equal(Samples.from_files([path]).read(0), colour)


@pytest.mark.parametrize(
    "images", [WIDE * 5, (GREY / 127.5 - 1).astype(np.float32), [WIDE[0] * 257, *WIDE[1:] * 16], WIDE // 64]
)
def test_a_scale_in_doubt_is_asked_for(tmp_path, images):
    with pytest.raises(DataError, match="pixel_range"):
        _ = Samples.from_files(saved(tmp_path, images)).digests


def test_a_stated_scale_is_used_and_is_in_the_digests(tmp_path):
    paths = saved(tmp_path / "floats", (GREY / 127.5 - 1).astype(np.float32))
    assert np.array_equal(pixels(Samples.from_files(paths, pixel_range=(-1, 1))), GREY)
    paths = saved(tmp_path / "integers", WIDE * 16)
    found, same, full = (
        Samples.from_files(paths, pixel_range=given).digests for given in (None, (0, 4095), (0, 65535))
    )
    assert np.array_equal(found, same) and not np.isin(found, full).any()
    assert np.array_equal(full, digest_files(paths))


def test_the_sets_of_a_run_share_a_scale_unless_one_is_stated(tmp_path):
    def plan(**stated):
        test, ood = ({"dataset": "folder", "path": str(tmp_path / name)} for name in ("test", "ood"))
        spec = {"id": {"test": test}, "ood": {"far": {"o": ood | stated}}, "models": {"m": "small-cnn"}}
        with Request(spec | {"postprocessors": ["msp"]}).open() as context:
            return context.plan

    saved(tmp_path / "test", WIDE * 16), saved(tmp_path / "ood", WIDE * 4)
    with pytest.raises(DataError, match=r"ood\.far\.o.*white at 4095.*pixel_range"):
        plan()
    stated = plan(pixel_range=[0, 4095])
    assert np.array_equal(pixels(stated.sets["ood.far.o"]), GREY // 4)
    assert "white is taken to be 4095" in stated.warnings[0]

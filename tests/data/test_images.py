import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageFile, ImageOps

from oodbench import DataError, read_image

COLOUR = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)
GREY = COLOUR[..., 0]


@pytest.fixture
def reread(tmp_path):
    def save_and_read(image, name, **options):
        image.save(tmp_path / name, **options)
        return np.asarray(read_image(tmp_path / name))

    return save_and_read


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_is_what_pillow_gives(tmp_path, mode, progressive):
    Image.fromarray(COLOUR).convert(mode).save(path := tmp_path / "a.jpg", progressive=progressive)
    assert read_image(path).convert("RGB").tobytes() == Image.open(path).convert("RGB").tobytes()


@pytest.mark.parametrize(
    "name, mode",
    [("a.png", "RGB"), ("a.png", "RGBA"), ("a.bmp", "RGB"), ("a.ppm", "RGB"), ("a.tif", "CMYK"), ("a.webp", "RGBA")],
)
def test_lossless_colour_formats_agree(reread, name, mode):
    assert np.array_equal(reread(Image.fromarray(COLOUR).convert(mode), name, lossless=True), COLOUR)


@pytest.mark.parametrize(
    "name, values",
    [
        ("a.png", GREY),
        ("a.png", np.dstack([GREY, np.full_like(GREY, 255)])),
        ("a.png", GREY.astype(np.uint16) * 257),
        ("a.png", GREY.astype(np.uint16) * 256),
        ("a.pgm", GREY.astype(np.uint16) * 257),
        ("a.tif", (GREY.astype(np.uint16) * 256).astype(">u2")),
        ("a.tif", GREY.astype(np.int32)),
        ("a.tif", GREY.astype(np.int32) * 257),
        ("a.tif", GREY.astype(np.float32)),
        ("a.tif", GREY.astype(np.float32) / 255),
    ],
)
def test_grey_of_any_depth_agrees(reread, name, values):
    assert np.array_equal(reread(Image.fromarray(values), name), GREY)


def test_sixteen_bits_are_rescaled_not_clipped(reread):
    assert reread(Image.fromarray(np.array([[0, 256, 32768, 65535]], np.uint16)), "a.png").tolist() == [
        [0, 1, 128, 255]
    ]


@pytest.mark.parametrize("value", [-1.0, 3000.0, np.nan])
def test_floats_of_no_known_range_are_refused(reread, value):
    with pytest.raises(DataError, match=r"a\.tif.*black and white are not known"):
        reread(Image.fromarray(np.array([[0, value]], np.float32)), "a.tif")


@pytest.mark.parametrize("name", ["a.png", "a.gif"])
def test_a_palette_gives_its_colours_and_an_animation_its_first_frame(reread, name):
    first = Image.fromarray(COLOUR).quantize(32)
    frames = {"save_all": True, "append_images": [first.rotate(180)]}
    assert np.array_equal(reread(first, name, **frames), first.convert("RGB"))


def test_what_is_transparent_shows_white(reread):
    ink = Image.fromarray(np.array([[[0, 0, 0, 255], [0, 0, 0, 0], [0, 0, 0, 51]]], np.uint8))
    assert reread(ink, "a.png")[0, :, 0].tolist() == [0, 255, 204]
    assert reread(Image.new("P", (1, 1)), "a.gif", transparency=0).tolist() == [[[255, 255, 255]]]


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif", "a.webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_once(reread, name, orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    stored = Image.fromarray(reread(Image.fromarray(COLOUR), name))
    stored.info["exif"] = tags.tobytes()
    assert np.array_equal(reread(Image.fromarray(COLOUR), name, exif=tags), ImageOps.exif_transpose(stored))


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_damaged_metadata_does_not_spoil_the_picture(reread, name):
    image = Image.fromarray(COLOUR)
    assert np.array_equal(reread(image, name, exif=b"Exif\0\0nonsense"), reread(image, name))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "GIF", "TIFF", "WEBP", "BMP"])
def test_half_a_file_is_named_even_if_pillow_was_made_lenient(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    Image.fromarray(np.tile(COLOUR, (8, 8, 1))).save(content := io.BytesIO(), kind)
    (tmp_path / "half").write_bytes(content.getvalue()[: content.tell() // 2])
    with pytest.raises(DataError, match="half"):
        read_image(tmp_path / "half")
    assert ImageFile.LOAD_TRUNCATED_IMAGES


@pytest.mark.parametrize("content", [b"", b"<html>", b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 1 1\n"])
def test_other_content_is_named(tmp_path, content):
    (tmp_path / "a.jpg").write_bytes(content)
    with pytest.raises(DataError, match=r"a\.jpg is not an image"):
        read_image(tmp_path / "a.jpg")


@pytest.mark.parametrize("side", [13_300, 100_000])
def test_too_many_pixels_are_refused_before_decoding(tmp_path, side):
    Image.new("L", (1, 1)).save(path := tmp_path / "a.png")
    content = bytearray(path.read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)
    with pytest.raises(DataError, match="over 175,000,000 pixels"):
        read_image(path)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_needs_its_pixels_but_not_its_end_marker(tmp_path, options):
    Image.fromarray(np.tile(COLOUR, (4, 4, 1))).save(path := tmp_path / "a.jpg", **options)
    content, whole = path.read_bytes(), read_image(path).tobytes()
    for cut in (1, 2):
        path.write_bytes(content[:-cut])
        assert read_image(path).tobytes() == whole
    for cut in range(8, 400):
        path.write_bytes(content[:-cut])
        with pytest.raises(DataError, match="cannot be read"):
            read_image(path)

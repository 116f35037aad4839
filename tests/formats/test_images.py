"""PNG and JPEG files as people have them, against Pillow."""

import io
import random
import struct
import subprocess
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

WIDTH, HEIGHT = 37, 22


def noise(mode):
    values = np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH, 4), np.uint8)
    picture = Image.fromarray(values)
    return picture.convert(mode) if "A" in mode else picture.convert("RGB").convert(mode)


def saved(picture, kind, **options):
    stream = io.BytesIO()
    picture.save(stream, kind, **options)
    return stream.getvalue()


def as_people_see_it(content):
    picture = ImageOps.exif_transpose(Image.open(io.BytesIO(content))).convert("RGBA")
    return np.array(Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture))[
        ..., :3
    ]


def write_png(width, height, depth, colour, interlace, rows):
    """For what Pillow reads but does not write."""
    header = struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlace)
    data = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    chunks = [b"IHDR" + header, b"IDAT" + data, b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )


@pytest.fixture
def decode(build, tmp_path):
    """The pixels, or the refusal."""

    def decode(content):
        (tmp_path / "photo.jpg").write_bytes(content)
        command = [build / "tests/tools/decode_image", tmp_path / "photo.jpg"]
        done = subprocess.run(command, capture_output=True, timeout=20)
        assert done.returncode in (0, 2), done.stderr
        if done.returncode == 2:
            assert b"photo.jpg: " in done.stderr
            return done.stderr.decode()
        return np.array(Image.open(io.BytesIO(done.stdout)))

    return decode


@pytest.mark.parametrize(
    "kind, mode, options",
    [
        *(("PNG", mode, {}) for mode in ["1", "L", "LA", "P", "RGB", "RGBA"]),
        ("PNG", "P", {"transparency": bytes(range(200))}),
        ("PNG", "P", {"bits": 4}),
        ("PNG", "L", {"transparency": 120}),
        *(("JPEG", mode, {}) for mode in ["L", "RGB", "CMYK"]),
        ("JPEG", "RGB", {"progressive": True}),
        ("JPEG", "RGB", {"subsampling": 0, "restart_marker_rows": 1}),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else value,
)
def test_modes(decode, kind, mode, options):
    content = saved(noise(mode), kind, **options)
    np.testing.assert_array_equal(decode(content), as_people_see_it(content))


@pytest.mark.parametrize("colour, channels", [(0, 1), (2, 3)])
def test_sixteen_bits_keep_their_high_byte(decode, colour, channels):
    values = np.random.default_rng(0).integers(0, 2**16, (HEIGHT, WIDTH, channels)).astype(">u2")
    expected = np.broadcast_to(values >> 8, (HEIGHT, WIDTH, 3))
    np.testing.assert_array_equal(decode(write_png(WIDTH, HEIGHT, 16, colour, 0, values)), expected)


def test_an_interlaced_png(decode):
    values = np.array(noise("RGB"))
    passes = [
        (0, 0, 8, 8),
        (0, 4, 8, 8),
        (4, 0, 8, 4),
        (0, 2, 4, 4),
        (2, 0, 4, 2),
        (0, 1, 2, 2),
        (1, 0, 2, 1),
    ]
    rows = [row for y, x, down, across in passes for row in values[y::down, x::across]]
    np.testing.assert_array_equal(decode(write_png(WIDTH, HEIGHT, 8, 2, 1, rows)), values)


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
@pytest.mark.parametrize("orientation", range(10))
def test_exif_orientation(decode, kind, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    content = saved(noise("RGB"), kind, exif=exif)
    np.testing.assert_array_equal(decode(content), as_people_see_it(content))


def test_refusals_give_the_cause(decode):
    assert "empty" in decode(b"")
    assert "save it as PNG or JPEG" in decode(saved(noise("RGB"), "GIF"))
    assert "too large" in decode(write_png(50_000, 50_000, 8, 2, 0, []))


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_damage_never_crashes_and_a_cut_is_refused(decode, kind):
    content, draw = saved(noise("RGB"), kind), random.Random(0)
    for _ in range(30):
        place = draw.randrange(8, len(content) - 20)
        assert "whole copy" in decode(content[:place])
        decode(content[:place] + draw.randbytes(2) + content[place + 2 :])

import io
import struct
import subprocess
import sys
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps, PngImagePlugin, TiffImagePlugin

from tagrel_index.errors import InputError
from tagrel_index.features import decoding
from tagrel_index.features.decoding import decode, preview_bytes

FORMATS = ["JPEG", "PNG", "WEBP", "TIFF", "GIF", "BMP", "AVIF", "HEIF"]
SCENE = Image.fromarray(np.array([[[200, 30, 30], [30, 200, 30]], [[30, 30, 200], [230, 230, 230]]], np.uint8))
SCENE = SCENE.resize((96, 64), Image.Resampling.NEAREST)
NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 255, (200, 300, 3), np.uint8))


def saved(image, form="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, form, **options)
    return buffer.getvalue()


def distance(first, second):
    assert (first.mode, first.size) == ("RGB", second.size)
    return np.abs(np.asarray(first, float) - np.asarray(second.convert("RGB"), float)).mean()


def black_png(width, height, rows):
    buffer, packer = io.BytesIO(), zlib.compressobj(1)
    buffer.write(b"\x89PNG\r\n\x1a\n")
    pixels = b"".join(packer.compress(bytes(1 + 3 * width)) for _ in range(rows)) + packer.flush()
    for chunk in ((b"IHDR", struct.pack(">II5B", width, height, 8, 2, 0, 0, 0)), (b"IDAT", pixels), (b"IEND",)):
        PngImagePlugin.putchunk(buffer, *chunk)
    return buffer.getvalue()


@pytest.fixture(params=["in memory", "streamed"])
def either_decoder(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(decoding, "_STREAM_PIXELS", 1000)


@pytest.mark.parametrize("form", FORMATS)
def test_every_format_gives_the_same_picture(form):
    assert distance(decode(saved(SCENE, form)), SCENE) < 6


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_every_orientation_comes_upright(form, either_decoder):
    for orientation in range(1, 9):
        exif, turned = Image.Exif(), SCENE.copy()
        exif[ExifTags.Base.Orientation] = turned.getexif()[ExifTags.Base.Orientation] = orientation
        expected = ImageOps.exif_transpose(turned)
        expected.thumbnail((48, 48))
        assert distance(decode(saved(SCENE, form, exif=exif.tobytes()), 48), expected) < 8, orientation


def test_real_photos_agree_under_all_orientations(shared_data):
    first, *others = (decode(path.read_bytes(), 32) for path in sorted(shared_data.glob("keywords/orientation/*")))
    assert [distance(other, first) < 8 for other in others] == [True] * 7


@pytest.mark.parametrize(
    ("mode", "form"), [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("P", "PNG"), ("1", "TIFF"), ("LA", "PNG")]
)
def test_colour_models_are_converted(mode, form):
    image = SCENE.convert(mode)
    assert distance(decode(saved(image, form)), image) < 6


@pytest.mark.parametrize(
    ("level", "form"), [(np.uint16(32896), "PNG"), (np.uint16(32896), "TIFF"), (np.float32(0.5), "TIFF")]
)
def test_deep_grey_is_scaled_and_not_clipped(level, form, either_decoder):
    content = saved(Image.fromarray(np.full((40, 40), level)), form)
    assert decode(content, 20).getpixel((5, 5)) == pytest.approx((128, 128, 128), abs=1)


@pytest.mark.parametrize(("mode", "form"), [("RGBA", "PNG"), ("LA", "PNG"), ("RGBA", "GIF"), ("RGBA", "TIFF")])
def test_black_lines_on_a_transparent_ground_are_put_on_white(mode, form, either_decoder):
    drawing = Image.new("RGBA", (40, 40), (0, 0, 0, 0))
    drawing.paste((0, 0, 0, 255), (0, 0, 40, 12))
    picture = decode(saved(drawing.convert(mode), form), 20)
    assert (picture.getpixel((9, 1)), picture.getpixel((9, 18))) == ((0, 0, 0), (255, 255, 255))


@pytest.mark.parametrize("form", ["GIF", "WEBP", "PNG", "TIFF", "MPO"])
def test_an_animation_gives_its_first_frame(form):
    assert distance(decode(saved(SCENE, form, save_all=True, append_images=[ImageOps.invert(SCENE)])), SCENE) < 6


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_may_lack_its_last_two_bytes_but_not_its_second_half(options):
    content = saved(NOISE, "JPEG", **options)
    assert decode(content[:-2]) == decode(content + b"a motion photo's video") == decode(content)
    with pytest.raises(InputError, match="cut short"):
        decode(content[: len(content) // 2])


@pytest.mark.parametrize(
    ("size", "form", "small"), [((790, 36_861), "JPEG", (11, 512)), ((1, 20_000), "PNG", (1, 512))]
)
def test_extreme_shapes_are_decoded(size, form, small):
    picture = decode(saved(Image.new("L", size, 99), form))
    assert (picture.size, picture.getpixel((0, 511))) == (small, (99, 99, 99))


def test_odd_metadata_does_not_lose_the_picture():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation], exif[ExifTags.Base.XResolution] = 6, TiffImagePlugin.IFDRational(0, 0)
    assert decode(saved(SCENE, "JPEG", exif=exif)).size == (64, 96)
    assert distance(decode(saved(SCENE, "JPEG", exif=b"Exif\0\0junk", icc_profile=b"junk")), SCENE) < 6


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"<html>Not found</html>", "not a readable"),
        (saved(SCENE, "EPS"), "not a readable"),
        (saved(NOISE)[:9000], "cut short"),
        (black_png(20_000, 16_000, 1), "more than 300,000,000 pixels"),
        (black_png(100_000, 100_000, 1), "more than 300,000,000 pixels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_decoded_is_refused_with_its_cause(content, cause, either_decoder):
    with pytest.raises(InputError, match=cause):
        decode(content)


@pytest.mark.parametrize("form", FORMATS)
def test_damage_gives_a_picture_or_a_refusal(form):
    random, content = np.random.default_rng(0), np.frombuffer(saved(SCENE, form), np.uint8)
    for _ in range(20):
        damaged = content.copy()
        damaged[random.integers(0, len(content), 3)] = random.integers(0, 256, 3)
        with suppress(InputError):
            assert decode(damaged.tobytes()).mode == "RGB"


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="reads peak memory from Linux's /proc")
@pytest.mark.parametrize("form", ["JPEG", "PNG"])
def test_200_megapixels_take_modest_memory(form):
    size = (16_320, 12_240)
    content = black_png(*size, size[1]) if form == "PNG" else saved(Image.new("L", size), form)
    script = (
        "import sys; from tagrel_index.features.decoding import decode;"
        "print(*decode(sys.stdin.buffer.read()).size, open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    answer = subprocess.run([sys.executable, "-c", script], input=content, capture_output=True, check=True)
    width, height, peak_kilobytes = map(int, answer.stdout.split())
    assert (width, height) == (512, 384)
    assert peak_kilobytes * 1024 < size[0] * size[1]  # less than a byte a pixel


def test_a_preview_carries_no_metadata():
    exif = Image.Exif()
    exif[ExifTags.Base.Artist] = "secret"
    preview = preview_bytes(decode(saved(SCENE, "JPEG", exif=exif, comment="secret")))
    assert b"secret" not in preview
    assert distance(decode(preview), SCENE) < 6

import io
import shutil
import struct
import subprocess
import sys
import zlib
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import imagecodecs
import numpy as np
import pytest
import pyvips
import rawpy
import tifffile
from PIL import ExifTags, Image, ImageCms, ImageOps, PngImagePlugin, TiffImagePlugin

from tagrel_index.errors import InputError
from tagrel_index.features import decoding
from tagrel_index.features.decoding import check_header, decode, preview_bytes
from tests.formats.samples import dng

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


@pytest.mark.parametrize(("mode", "form"), [("RGBA", "PNG"), ("LA", "PNG"), ("RGBA", "GIF"), ("RGBA", "TIFF")])
def test_white_on_a_transparent_ground_is_put_on_grey_where_black_shows_too(mode, form, either_decoder):
    drawing = Image.new("RGBA", (40, 40), (255, 255, 255, 0))
    drawing.paste("white", (0, 0, 40, 20))
    drawing.paste("black", (0, 0, 40, 8))
    picture = decode(saved(drawing.convert(mode), form), 20)
    assert [picture.getpixel((9, y))[0] for y in (0, 7, 18)] == pytest.approx([0, 255, 128], abs=2)


def animation(frames, form):
    if form == "JXL":
        return imagecodecs.jpegxl_encode(np.array(frames), effort=1)
    return saved(frames[0], form, save_all=True, append_images=frames[1:])


@pytest.mark.parametrize("form", ["GIF", "WEBP", "PNG", "AVIF", "JXL"])
@pytest.mark.parametrize("ground", ["black", "white"])
def test_an_animation_that_fades_in_and_out_gives_its_picture(form, ground):
    frames = [Image.blend(Image.new("RGB", SCENE.size, ground), SCENE, share) for share in (0, 0.3, 0.6, 1, 0.5, 0)]
    assert distance(decode(animation(frames, form)), SCENE) < 6


def test_an_animation_keeps_its_first_frames_when_the_last_is_cut_short():
    content = animation([Image.new("RGB", SCENE.size), SCENE, NOISE.resize(SCENE.size)], "GIF")
    assert distance(decode(content[:-500]), SCENE) < 6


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


def tiff(samples, **options):
    content = io.BytesIO()
    tifffile.imwrite(content, samples, **options)
    return content.getvalue()


def by_libvips(space, alpha=False):
    image = pyvips.Image.new_from_array(np.asarray(SCENE), interpretation="srgb").colourspace(space)
    return (image.addalpha() if alpha else image).tiffsave_buffer()


def as_printed():
    """SCENE in the colours that ink can give."""
    return Image.fromarray(pyvips.Image.new_from_buffer(by_libvips("cmyk"), "").colourspace("srgb").numpy())


LEVELS, GREY = np.asarray(SCENE) / 255, SCENE.convert("L")
LIGHT = np.where(LEVELS <= 0.04045, LEVELS / 12.92, ((LEVELS + 0.055) / 1.055) ** 2.4)
RARE_TIFFS = {
    "16-bit Lab": lambda: (by_libvips("labs"), SCENE),
    "8-bit Lab": lambda: (saved(SCENE.convert("LAB"), "TIFF"), SCENE),
    "linear floats": lambda: (by_libvips("scrgb"), SCENE),
    "CMYK with alpha": lambda: (by_libvips("cmyk", alpha=True), as_printed()),
    "32 bits": lambda: (tiff((LEVELS * (2**32 - 1)).astype(np.uint32), photometric="rgb"), SCENE),
    "planes": lambda: (tiff(np.uint16(LEVELS * 65535).transpose(2, 0, 1), photometric="rgb", planarconfig=2), SCENE),
    "big-endian BigTIFF": lambda: (tiff(np.asarray(SCENE), bigtiff=True, byteorder=">", tile=(32, 32)), SCENE),
    "signed grey": lambda: (tiff(np.asarray(GREY, np.int16) * 128), GREY),
    "16-bit negative": lambda: (tiff(~(np.asarray(GREY, np.uint16) * 257), photometric="miniswhite"), GREY),
    "grey from a camera": lambda: (tiff(np.asarray(GREY, np.uint16) * 257, extratags=[(271, "s", 0, "NIKON")]), GREY),
}


@pytest.mark.parametrize("variant", RARE_TIFFS)
def test_rare_tiffs_give_the_same_picture(variant):
    content, expected = RARE_TIFFS[variant]()
    check_header(content)
    assert distance(decode(content), expected) < 3


@pytest.mark.parametrize("compression", ["jpeg", None])
@pytest.mark.parametrize(("orientation", "turn"), [(1, 0), (6, -90), (8, 90)])
def test_a_raw_file_gives_its_preview_upright(compression, orientation, turn):
    preview = SCENE.resize((384, 256), Image.Resampling.NEAREST)
    content = dng(ImageOps.invert(preview), preview, orientation, compression=compression)
    check_header(content)
    assert distance(decode(content), preview.rotate(turn, expand=True)) < 3


@pytest.mark.parametrize("thumbnail", [None, ImageOps.invert(SCENE)], ids=["none", "tiny"])
def test_a_raw_file_without_a_fair_preview_is_developed(thumbnail):
    sensor = SCENE.resize((768, 512), Image.Resampling.NEAREST)
    # LibRaw brightens a picture until something in it is white.
    assert distance(decode(dng(sensor, thumbnail), 96), SCENE) < 20


def test_a_raw_file_whose_preview_is_in_h265_is_developed(monkeypatch):
    class HdrRaw(rawpy.RawPy):
        def extract_thumb(self):
            raise NotImplementedError("thumb type: 4")

    monkeypatch.setattr(rawpy, "RawPy", HdrRaw)
    sensor = SCENE.resize((768, 512), Image.Resampling.NEAREST)
    assert distance(decode(dng(sensor, ImageOps.invert(sensor)), 96), SCENE) < 20


def with_chunk(levels, kind, data):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(kind, data)
    return saved(Image.fromarray((255 * levels).round().astype(np.uint8)), pnginfo=chunks)


@pytest.mark.parametrize(
    ("levels", "kind", "data"),
    [
        (LIGHT, b"cICP", bytes([1, 8, 0, 1])),
        (LIGHT, b"gAMA", (100_000).to_bytes(4)),
        (LIGHT ** (1 / 1.5), b"gAMA", (66_667).to_bytes(4)),
        (LEVELS, b"gAMA", (45_455).to_bytes(4)),
    ],
    ids=["linear by code point", "linear by gamma", "gamma 1.5", "sRGB"],
)
def test_a_png_is_read_by_its_own_curve(levels, kind, data, either_decoder):
    assert distance(decode(with_chunk(levels, kind, data)), SCENE) < 2


@pytest.mark.parametrize("lossless", [True, False])
@pytest.mark.parametrize("channels", [slice(3), 0], ids=["colour", "grey"])
def test_jpeg_xl_in_linear_light_has_the_right_colours(channels, lossless):
    light = np.full((16, 16, 3), (0.2159, 0.1170, 0.0513), np.float32)[..., channels].copy()
    picture = decode(imagecodecs.jpegxl_encode(light, lossless=lossless, distance=None if lossless else 0.5))
    assert picture.getpixel((8, 8)) == pytest.approx((128, 96, 64) if channels else (128,) * 3, abs=2)


@pytest.mark.parametrize("lossless", [True, False])
def test_jpeg_xl_in_linear_light_keeps_its_shadows(lossless):
    content = imagecodecs.jpegxl_encode(
        np.full((16, 16, 3), 0.0018, np.float32), lossless=lossless, distance=None if lossless else 0.1
    )
    assert decode(content).getpixel((8, 8)) == pytest.approx((6, 6, 6), abs=2)


def test_the_profile_of_a_jpeg_xl_is_applied():
    profile = imagecodecs.cms_profile("adobergb")
    wide = ImageCms.profileToProfile(SCENE, ImageCms.createProfile("sRGB"), io.BytesIO(profile))
    assert distance(wide, SCENE) > 10
    content = imagecodecs.jpegxl_encode_jpeg(saved(wide, "JPEG", icc_profile=profile, quality=100, subsampling=0))
    assert distance(decode(content), SCENE) < 3


@pytest.mark.parametrize("container", [False, True])
@pytest.mark.parametrize(
    ("samples", "depth"),
    [(np.asarray(SCENE), None), (np.asarray(SCENE.convert("RGBA")), None), (np.uint16(LIGHT * 1023 + 0.5), 10)],
    ids=["8 bits", "alpha", "10 bits"],
)
def test_jpeg_xl_is_read(samples, depth, container):
    # imagecodecs marks samples of more than 8 bits as linear light.
    content = imagecodecs.jpegxl_encode(samples, bitspersample=depth, usecontainer=container, effort=1)
    check_header(content)
    assert distance(decode(content), SCENE) < 1
    with pytest.raises(InputError, match="cut short"):
        decode(content[: len(content) // 2])


def test_jpeg_xl_is_turned_once_and_measured_before_it_is_decoded():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    content = imagecodecs.jpegxl_encode_jpeg(saved(SCENE, "JPEG", exif=exif, quality=95, subsampling=0))
    assert distance(decode(content), SCENE.rotate(-90, expand=True)) < 2
    square_of_65536 = 2 << 1 | 65535 << 3 | 1 << 21 | 1 << 24
    with pytest.raises(InputError, match="more than 300,000,000 pixels"):
        decode(b"\xff\x0a" + square_of_65536.to_bytes(8, "little"))


def in_bt2020(transfer):
    """SCENE as an HDR signal, by the encoding formulas of ITU-R BT.2100 and the matrix of BT.2087."""
    nits = 203 * LIGHT @ np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]).T
    if transfer == 16:
        power = (nits / 10_000) ** 0.1593017578125
        signal = ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    else:
        scene = nits / 1000 * ((nits / 1000) @ [0.2627, 0.6780, 0.0593])[..., None] ** (-0.2 / 1.2)
        logarithmic = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
        signal = np.where(scene <= 1 / 12, np.sqrt(3 * scene), logarithmic)
    return (signal * 255).round().astype(np.uint8)


def hdr_file(form, signal, transfer):
    colour = {"color_primaries": 9, "transfer_characteristics": transfer, "matrix_coefficients": 9}
    if form == "HEIF":
        return saved(Image.fromarray(signal), form, quality=95, chroma=444, **colour)
    if form == "PNG":
        chunks = PngImagePlugin.PngInfo()
        chunks.add(b"cICP", bytes([9, transfer, 0, 1]))
        return saved(Image.fromarray(signal), pnginfo=chunks)
    if form == "AVIF":
        return imagecodecs.avif_encode(signal, level=100, primaries=9, transfer=transfer)
    if not shutil.which("cjxl"):
        pytest.skip("cjxl is not installed; scripts/test --slow installs it")
    with TemporaryDirectory() as folder:
        Image.fromarray(signal).save(Path(folder, "a.ppm"))
        space = f"color_space=RGB_D65_202_Rel_{'PeQ' if transfer == 16 else 'HLG'}"
        subprocess.run(["cjxl", "-d", "0", "-x", space, "a.ppm", "a.jxl"], cwd=folder, check=True)
        return Path(folder, "a.jxl").read_bytes()


@pytest.mark.parametrize("transfer", [16, 18], ids=["PQ", "HLG"])
@pytest.mark.parametrize("form", ["HEIF", "AVIF", "PNG", pytest.param("JXL", marks=pytest.mark.slow)])
def test_hdr_comes_in_the_colours_of_the_ordinary_picture(form, transfer):
    signal = in_bt2020(transfer)
    assert distance(Image.fromarray(signal), SCENE) > 20
    assert distance(decode(hdr_file(form, signal, transfer)), SCENE) < 4


def test_hdr_highlights_keep_their_detail_and_the_shadows_their_level():
    ramp = np.tile(np.arange(100, 200, 10, dtype=np.uint8)[None, :, None], (1, 1, 3))  # 30 to 900 nits
    levels = np.asarray(decode(hdr_file("PNG", ramp, 16)))[0, :, 0].astype(int)
    assert (levels[0], levels[-1]) == (pytest.approx(107, abs=2), 255)
    assert (np.diff(levels) > 0).all()


def test_all_but_heic_is_read_without_the_package_that_holds_gpl_code():
    script = (
        "import sys; sys.modules['pillow_heif'] = None; from tagrel_index.features.decoding import decode;"
        "print(decode(sys.stdin.buffer.read()).size)"
    )
    png, heic = (
        subprocess.run([sys.executable, "-c", script], input=saved(SCENE, form), capture_output=True)
        for form in ("PNG", "HEIF")
    )
    assert png.stdout.strip() == b"(96, 64)"
    assert b"InputError: not a readable" in heic.stderr

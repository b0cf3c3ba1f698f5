"""Image bytes to a small, upright RGB picture, whatever the container, colour model and depth."""

import io
import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageSequence, ImageStat, PngImagePlugin, UnidentifiedImageError

from tagrel_index.errors import InputError
from tagrel_index.features import jpeg_xl
from tagrel_index.features.colour import SRGB, CodePoints, to_srgb
from tagrel_index.features.raw import TIFF_SIGNATURES, open_raw, raw_picture
from tagrel_index.limits import MAX_IMAGE_BYTES, MAX_PIXELS

# Pillow opens dozens more, some by running other programs.
_FORMATS = {name: name for name in ("JPEG", "PNG", "TIFF", "GIF", "BMP", "AVIF")} | {"WEBP": "WebP"}
with suppress(ImportError):  # its wheels are under the GPL, so a distributor may leave it out
    import pillow_heif

    pillow_heif.register_heif_opener(decode_threads=1)
    _FORMATS["HEIF"] = "HEIC"
Image.MAX_IMAGE_PIXELS = MAX_PIXELS
PngImagePlugin.MAX_TEXT_CHUNK = 32 << 20  # editing histories and printer profiles pass the default of 1 MB

_JPEG_END = b"\xff\xd9"
_STREAMED = ("PNG", "TIFF", "WEBP")
_STREAM_PIXELS = 50_000_000
_STRIP_PIXELS = 4_000_000
ANIMATED = ("GIF", "PNG", "WEBP", "AVIF")  # the further frames of other formats are pages, or other views
_MOST_FRAMES, _MOST_FRAME_PIXELS = 150, 100_000_000  # how far into an animation its picture is looked for
_NEARLY_WHITE = 235  # the level, in every channel, from which a pixel is lost on a white ground
_SRGB_GAMMAS = (0.43, 0.48)  # a PNG that gives a gamma between these means sRGB
_WHITE_IS_ZERO = 0  # a photometric code of TIFF
_SAMPLE_WHITE = {"char": 127, "ushort": 65535, "short": 32767, "uint": 2**32 - 1, "int": 2**31 - 1}
# Pillow does not report these, in AVIF's colr box and PNG's cICP chunk. Both stand before the pixels.
_CODE_POINTS = {"AVIF": rb"colrnclx(..)(..)", "PNG": rb"\0\0\0\x04cICP(.)(.)"}
_HEADER_BYTES = 1 << 16
UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def decode(content: bytes, size: int = 512) -> Image.Image:
    """The picture as sRGB, upright and opaque, with its longer side at most `size`. Never enlarged."""
    if not content:
        raise InputError("the file is empty")
    if len(content) > MAX_IMAGE_BYTES:
        raise InputError(f"the file has {len(content):,} bytes; the limit is {MAX_IMAGE_BYTES:,}")
    if not content.startswith(b"\xff\xd8") or content.endswith(_JPEG_END):
        return _decode(content, size)
    # Phones write JPEGs with no end marker, and adding one would also pass half a file. A baseline decoder needs only
    # a few bytes to read ahead. A progressive one needs the marker: its file is whole if filler changes nothing.
    with opened(io.BytesIO(content)) as image:
        progressive = image.info.get("progressive")
    if not progressive:
        return _decode(content + bytes(16), size)
    picture = _decode(content + _JPEG_END, size)
    if picture != _decode(content + bytes(range(255)) * 16 + _JPEG_END, size):
        raise InputError("the image is damaged or cut short: image file is truncated")
    return picture


def preview_bytes(image: Image.Image) -> bytes:
    """The picture as a JPEG with no metadata, so that a preview never gives away a place or a name."""
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=88, optimize=True)
    return buffer.getvalue()


def check_header(content: bytes) -> None:
    """Raise InputError unless the bytes begin as an image that `decode` reads. No pixel is decoded."""
    with refusing_damage():
        if content.startswith(jpeg_xl.SIGNATURES):
            check_pixel_count(jpeg_xl.pixels(content))
            return
        if raw := open_raw(content):
            raw.close()
            return
        try:
            with opened(io.BytesIO(content)):
                return
        except InputError:
            if not content.startswith(TIFF_SIGNATURES):
                raise
        _opened_by_libvips(content)


@contextmanager
def opened(source: Path | io.BytesIO) -> Iterator[Image.Image]:
    """Open an image with Pillow, without decoding it. Whatever goes wrong inside the block becomes an InputError."""
    with refusing_damage(), Image.open(source, formats=list(_FORMATS)) as image:
        check_pixel_count(image.width * image.height)
        yield image


def check_pixel_count(pixels: int) -> None:
    if pixels > MAX_PIXELS:
        raise Image.DecompressionBombError


@contextmanager
def refusing_damage() -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (InputError, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise InputError(f"the image has more than {MAX_PIXELS:,} pixels, which is the limit") from None
    except UnidentifiedImageError:
        raise InputError(f"not a readable {', '.join(_FORMATS.values())}, JPEG XL or camera raw image") from None
    except Exception as error:  # the codecs raise almost every built-in type on damaged data
        raise InputError(f"the image is damaged or cut short: {' '.join(str(error).split())}") from error


def _decode(content: bytes, size: int) -> Image.Image:
    with refusing_damage():
        if content.startswith(jpeg_xl.SIGNATURES):
            check_pixel_count(pixels := jpeg_xl.pixels(content))
            return _clear_frame(jpeg_xl.frames(content), pixels, size)
        if raw := open_raw(content):
            with raw:
                return reduced(raw_picture(raw), size)
        code_points = None
        try:
            with opened(io.BytesIO(content)) as image:
                code_points = _code_points(image, content)
                if not _suits_libvips(image):
                    frames = ImageSequence.Iterator(image) if image.format in ANIMATED else iter([image])
                    return _clear_frame(frames, image.width * image.height, size, code_points)
        except InputError:
            if not content.startswith(TIFF_SIGNATURES):
                raise  # TIFF has many variants that only libvips reads
        return reduced(_shrunk_by_libvips(content, size), size, code_points)


def _clear_frame(
    frames: Iterator[Image.Image], pixels: int, size: int, code_points: CodePoints | None = None
) -> Image.Image:
    """The first frame, reduced. If another has over twice its contrast, as after a fade-in, the one with the most."""

    def contrast(picture: Image.Image) -> float:
        return sum(ImageStat.Stat(picture).stddev)

    first = clearest = reduced(next(frames), size, code_points)
    with suppress(Exception):  # a damaged later frame is no reason to lose the earlier ones
        for frame in islice(frames, min(_MOST_FRAMES, _MOST_FRAME_PIXELS // pixels)):
            clearest = max(clearest, reduced(frame, size, code_points), key=contrast)
    return first if clearest is first or contrast(clearest) <= 2 * contrast(first) else clearest


def _suits_libvips(image: Image.Image) -> bool:
    if image.format == "TIFF" and image.mode != "F":
        tags = image.getexif()
        signed = np.max(tags.get(ExifTags.Base.SampleFormat, 1)) > 1
        depth = np.max(tags.get(ExifTags.Base.BitsPerSample, 1))
        in_planes = tags.get(ExifTags.Base.PlanarConfiguration, 1) > 1
        negative = tags.get(ExifTags.Base.PhotometricInterpretation) == _WHITE_IS_ZERO
        if signed or depth > 16 or (depth == 16 and (in_planes or negative)):
            return True  # Pillow opens these, and gives wrong pixels
    # Pillow would hold every pixel of a scan or a panorama, at four bytes each; libvips reduces as it reads.
    return image.format in _STREAMED and image.mode != "F" and image.width * image.height > _STREAM_PIXELS


def _opened_by_libvips(content: bytes) -> Any:
    import pyvips

    pyvips.cache_set_max(0)
    image = pyvips.Image.new_from_buffer(content, "", access="sequential", fail_on="error")
    check_pixel_count(image.width * image.height)
    return image


def _shrunk_by_libvips(content: bytes, size: int) -> Image.Image:
    import pyvips

    image = _opened_by_libvips(content)
    # Floating-point colour is linear light, unless a profile says what it is.
    linear = image.interpretation == "scrgb" and not image.get_typeof("icc-profile-data")
    if image.format == "uchar" or linear or image.interpretation in ("lab", "labs", "xyz"):
        small = pyvips.Image.thumbnail_buffer(content, size, size="down", option_string="fail_on=error")
    else:  # libvips would take these samples for levels from 0 to 255
        space = "cmyk" if image.interpretation == "cmyk" else "b-w" if image.bands < 3 else "srgb"
        levels = (image * (255 / _SAMPLE_WHITE.get(image.format, 1)) + 0.5).cast("uchar")
        small = levels.copy(interpretation=space).thumbnail_image(size, size="down")
    return Image.open(io.BytesIO(small.pngsave_buffer(compression=0, bitdepth=8)))


def _code_points(image: Image.Image, content: bytes) -> CodePoints | None:
    if described := image.info.get("nclx_profile"):
        return CodePoints(described["color_primaries"], described["transfer_characteristics"])
    pattern = _CODE_POINTS.get(image.format or "")
    found = pattern and re.search(pattern, content[:_HEADER_BYTES], re.DOTALL)
    if found:
        return CodePoints(*map(int.from_bytes, found.groups()))
    gamma = image.info.get("gamma")
    if gamma and "srgb" not in image.info and not _SRGB_GAMMAS[0] < gamma < _SRGB_GAMMAS[1]:
        return CodePoints(SRGB, transfer=0, exponent=1 / gamma)
    return None


def reduced(image: Image.Image, size: int, code_points: CodePoints | None = None) -> Image.Image:
    scale = min(1.0, size / max(image.size))
    width, height = (max(1, round(side * scale)) for side in image.size)
    image.draft(None, (width, height))
    image.load()
    small = _flatten(image, max(1, max(image.size) // (2 * size))).resize((width, height), Image.Resampling.BICUBIC)
    return _upright(to_srgb(small, image.info.get("icc_profile"), code_points), image)


def _flatten(image: Image.Image, factor: int) -> Image.Image:
    """Opaque 8-bit pixels, reduced by `factor`. A strip at a time, so that a huge image is never held twice."""
    rows = factor * max(1, _STRIP_PIXELS // (image.width * factor))
    mode = "CMYK" if image.mode == "CMYK" else "RGB"
    flat = Image.new(mode, (math.ceil(image.width / factor), math.ceil(image.height / factor)))
    ground = _ground(image) if image.has_transparency_data else None
    for top in range(0, image.height, rows):
        strip = image.crop((0, top, image.width, min(top + rows, image.height)))
        if strip.mode == "F" or strip.mode.startswith("I"):
            white = 1.0 if strip.mode == "F" else 65535.0
            levels = np.nan_to_num(np.asarray(strip, np.float32) * (255 / white))
            strip = Image.fromarray(levels.clip(0, 255).round().astype(np.uint8))
        if strip.has_transparency_data:
            strip = Image.alpha_composite(Image.new("RGBA", strip.size, ground), strip.convert("RGBA"))
        flat.paste(strip.convert(mode).reduce(factor), (0, top // factor))
    return flat


def _ground(image: Image.Image) -> str:
    """White, unless most of what is drawn would be lost on it. On grey, both white and black can be seen."""
    sample = np.asarray(image.resize((256, 256), Image.Resampling.NEAREST).convert("RGBA"))
    opacity, is_lost = sample[..., 3], sample[..., :3].min(axis=-1) >= _NEARLY_WHITE
    return "grey" if opacity[is_lost].sum() > opacity.sum() / 2 else "white"


def _upright(small: Image.Image, original: Image.Image) -> Image.Image:
    with suppress(Exception):  # damaged EXIF is no reason to lose a good picture
        return small.transpose(UPRIGHT[original.getexif()[ExifTags.Base.Orientation]])
    return small

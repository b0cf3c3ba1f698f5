"""Image bytes to a small, upright RGB picture, whatever the container, colour model and depth."""

import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms, PngImagePlugin, UnidentifiedImageError

from tagrel_index.errors import InputError
from tagrel_index.limits import MAX_IMAGE_BYTES, MAX_PIXELS

pillow_heif.register_heif_opener(decode_threads=1)
Image.MAX_IMAGE_PIXELS = MAX_PIXELS
PngImagePlugin.MAX_TEXT_CHUNK = 32 << 20  # editing histories and printer profiles pass the default of 1 MB

# Pillow opens dozens more, some by running other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "GIF", "BMP", "AVIF", "HEIF")
_JPEG_END = b"\xff\xd9"
_STREAMED = ("PNG", "TIFF", "WEBP")
_STREAM_PIXELS = 50_000_000
_STRIP_PIXELS = 4_000_000
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def decode(content: bytes, size: int = 512) -> Image.Image:
    """The first frame as sRGB, upright, on white, with its longer side at most `size`. Never enlarged."""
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


@contextmanager
def opened(source: Path | io.BytesIO) -> Iterator[Image.Image]:
    """Open an image without decoding it. Whatever goes wrong inside the block becomes an InputError."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(source, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except (InputError, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise InputError(f"the image has more than {MAX_PIXELS:,} pixels, which is the limit") from None
    except UnidentifiedImageError:
        raise InputError("not a readable JPEG, PNG, WebP, TIFF, GIF, BMP, AVIF or HEIC image") from None
    except Exception as error:  # the codecs raise almost every built-in type on damaged data
        raise InputError(f"the image is damaged or cut short: {str(error).strip()}") from error


def _decode(content: bytes, size: int) -> Image.Image:
    with opened(io.BytesIO(content)) as image:
        if image.format not in _STREAMED or image.mode == "F" or image.width * image.height <= _STREAM_PIXELS:
            return _reduced(image, size)
        # Pillow would hold every pixel of a scan or a panorama, at four bytes each; libvips reduces as it reads.
        import pyvips

        pyvips.cache_set_max(0)
        small = pyvips.Image.thumbnail_buffer(content, size, size="down", option_string="fail_on=truncated")
        return _reduced(Image.open(io.BytesIO(small.pngsave_buffer(compression=0))), size)


def _reduced(image: Image.Image, size: int) -> Image.Image:
    scale = min(1.0, size / max(image.size))
    width, height = (max(1, round(side * scale)) for side in image.size)
    image.draft(None, (width, height))
    image.load()
    small = _flatten(image, max(1, max(image.size) // (2 * size))).resize((width, height), Image.Resampling.BICUBIC)
    return _upright(_to_srgb(small, image.info.get("icc_profile")), image)


def _flatten(image: Image.Image, factor: int) -> Image.Image:
    """Opaque 8-bit pixels, reduced by `factor`. A strip at a time, so that a huge image is never held twice."""
    rows = factor * max(1, _STRIP_PIXELS // (image.width * factor))
    mode = "CMYK" if image.mode == "CMYK" else "RGB"
    flat = Image.new(mode, (math.ceil(image.width / factor), math.ceil(image.height / factor)))
    for top in range(0, image.height, rows):
        strip = image.crop((0, top, image.width, min(top + rows, image.height)))
        if strip.mode == "F" or strip.mode.startswith("I"):
            white = 1.0 if strip.mode == "F" else 65535.0
            levels = np.nan_to_num(np.asarray(strip, np.float32) * (255 / white))
            strip = Image.fromarray(levels.clip(0, 255).round().astype(np.uint8))
        if strip.has_transparency_data:
            strip = Image.alpha_composite(Image.new("RGBA", strip.size, "white"), strip.convert("RGBA"))
        flat.paste(strip.convert(mode).reduce(factor), (0, top // factor))
    return flat


def _to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    if profile:
        with suppress(ImageCms.PyCMSError):  # a broken or mismatched profile leaves the plain conversion
            image = (
                ImageCms.profileToProfile(image, io.BytesIO(profile), ImageCms.createProfile("sRGB"), outputMode="RGB")
                or image
            )
    image = image.convert("RGB")
    image.info.clear()
    return image


def _upright(small: Image.Image, original: Image.Image) -> Image.Image:
    with suppress(Exception):  # damaged EXIF is no reason to lose a good picture
        return small.transpose(_UPRIGHT[original.getexif()[ExifTags.Base.Orientation]])
    return small

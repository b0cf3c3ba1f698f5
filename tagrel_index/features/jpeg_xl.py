"""JPEG XL, through the libjxl that comes with imagecodecs.

imagecodecs gives the pixels, but neither their profile nor their number in advance. So libjxl's C interface is called
directly, and the constants here are those of its headers.
"""

import ctypes
import importlib
import struct
from collections.abc import Iterator
from ctypes import byref, c_size_t, c_void_p
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

CONTAINER = b"\0\0\0\x0cJXL \r\n\x87\n"
SIGNATURES = (b"\xff\x0a", CONTAINER)

_FINISHED, _NEEDS_BUFFER, _BASIC_INFO, _COLOUR_ENCODING, _FRAME, _FULL_IMAGE = 0, 5, 0x40, 0x100, 0x400, 0x1000
_FRAME_HEADER_WORDS = 16  # the first is the frame's duration in ticks
_OF_THE_PIXELS = 1  # the profile of what is decoded, which need not be that of what was encoded
_SAMPLE_TYPES = {np.uint8: 2, np.uint16: 3}
_LINEAR = 8  # a transfer function
_GAMMA = 2.2
"""In 8 bits, linear light would band the shadows. So it is decoded in 16, and bent by this power."""


class _BasicInfo(ctypes.Structure):
    _fields_ = (
        ("_container", ctypes.c_int),
        ("width", ctypes.c_uint32),
        ("height", ctypes.c_uint32),
        ("_depth_to_preview", ctypes.c_uint32 * 8),
        ("is_animated", ctypes.c_int),
        ("_orientation", ctypes.c_int),
        ("colours", ctypes.c_uint32),
        ("_extra_channels", ctypes.c_uint32),
        ("alpha_bits", ctypes.c_uint32),
        ("_alpha_and_preview", ctypes.c_uint32 * 4),
        ("ticks", ctypes.c_uint32),
        ("in_seconds", ctypes.c_uint32),
        ("_rest", ctypes.c_uint32 * 29),
    )


class _ColourEncoding(ctypes.Structure):
    _fields_ = (
        ("_space_and_white_name", ctypes.c_int * 2),
        ("white", ctypes.c_double * 2),
        ("_primaries_name", ctypes.c_int),
        ("primaries", ctypes.c_double * 2 * 3),
        ("transfer", ctypes.c_int),
        ("_rest", ctypes.c_double * 2),
    )


def size(content: bytes) -> tuple[int, int]:
    """The width and height of an upright frame. No pixel is decoded."""
    _, _, info = next(_events(content))
    return info.width, info.height


def pixels(content: bytes) -> int:
    width, height = size(content)
    return width * height


def is_animated(content: bytes) -> bool:
    _, _, info = next(_events(content))
    return bool(info.is_animated)


def frames(content: bytes) -> Iterator[Image.Image]:
    """Upright, with 8 bits in each sample, and with their ICC profile and their duration in milliseconds."""
    encoding, header = _ColourEncoding(), (ctypes.c_uint32 * _FRAME_HEADER_WORDS)()
    for event, decoder, info in _events(content):
        if event == _COLOUR_ENCODING:
            _libjxl().JxlDecoderGetColorAsEncodedProfile(decoder, _OF_THE_PIXELS, byref(encoding))
            is_linear = encoding.transfer == _LINEAR
            profile = _bent_profile(encoding, info.colours) if is_linear else _profile(decoder)
        elif event == _FRAME:
            _libjxl().JxlDecoderGetFrameHeader(decoder, header)
        elif event == _NEEDS_BUFFER:
            channels, kind = info.colours + bool(info.alpha_bits), np.uint16 if is_linear else np.uint8
            samples = np.zeros((info.height, info.width, channels), kind)
            pixel_format = struct.pack("IiiN", channels, _SAMPLE_TYPES[kind], 0, 0)
            _libjxl().JxlDecoderSetImageOutBuffer(decoder, pixel_format, samples.ctypes, c_size_t(samples.nbytes))
        elif event == _FULL_IMAGE:
            levels = _bent(samples, info.colours) if is_linear else samples
            frame = Image.fromarray(levels if channels > 1 else levels[..., 0])
            frame.info["icc_profile"] = profile
            frame.info["duration"] = 1000 * header[0] * info.in_seconds / max(info.ticks, 1)
            yield frame


def _events(content: bytes) -> Iterator[tuple[int, c_void_p, _BasicInfo]]:
    """Each point at which the decoder stops. At the first, it has read the size and no more."""
    libjxl, info = _libjxl(), _BasicInfo()
    decoder = c_void_p(libjxl.JxlDecoderCreate(None))
    try:
        libjxl.JxlDecoderSubscribeEvents(decoder, _BASIC_INFO | _COLOUR_ENCODING | _FRAME | _FULL_IMAGE)
        libjxl.JxlDecoderSetUnpremultiplyAlpha(decoder, True)
        libjxl.JxlDecoderSetInput(decoder, content, c_size_t(len(content)))
        while (event := libjxl.JxlDecoderProcessInput(decoder)) != _FINISHED:
            if event not in (_BASIC_INFO, _COLOUR_ENCODING, _FRAME, _NEEDS_BUFFER, _FULL_IMAGE):
                raise ValueError("the JPEG XL file has no whole picture")
            libjxl.JxlDecoderGetBasicInfo(decoder, byref(info))
            yield event, decoder, info
    finally:
        libjxl.JxlDecoderDestroy(decoder)


def _bent(samples: NDArray[Any], colours: int) -> NDArray[np.uint8]:
    curve = (255 * np.linspace(0, 1, 1 << 16) ** (1 / _GAMMA)).round().astype(np.uint8)
    return np.dstack([curve[samples[..., :colours]], (samples[..., colours:] >> 8).astype(np.uint8)])


def _bent_profile(encoding: _ColourEncoding, colours: int) -> bytes:
    import imagecodecs

    primaries = [number for x, y in encoding.primaries for number in (x, y, 1)] if colours > 1 else None
    space = "rgb" if primaries else "gray"
    return imagecodecs.cms_profile(space, whitepoint=[*encoding.white, 1], primaries=primaries, gamma=_GAMMA)


def _profile(decoder: c_void_p) -> bytes:
    length = c_size_t()
    _libjxl().JxlDecoderGetICCProfileSize(decoder, _OF_THE_PIXELS, byref(length))
    profile = ctypes.create_string_buffer(length.value)
    _libjxl().JxlDecoderGetColorAsICCProfile(decoder, _OF_THE_PIXELS, profile, length)
    return profile.raw


@cache
def _libjxl() -> ctypes.CDLL:
    """The extension module is linked to libjxl, so the loader finds libjxl's functions through it."""
    library = ctypes.CDLL(importlib.import_module("imagecodecs._jpegxl").__file__)
    library.JxlDecoderCreate.restype = c_void_p
    return library

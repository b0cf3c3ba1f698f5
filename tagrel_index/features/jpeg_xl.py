"""JPEG XL. imagecodecs gives the pixels and nothing else, so the size and colour space are read from the header here.

The header's fields are those of ISO/IEC 18181-1, in their order.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO
from typing import IO

import numpy as np
from PIL import Image

from tagrel_index.features.colour import DISPLAY_P3, SRGB, CodePoints

_BARE, CONTAINER = b"\xff\x0a", b"\0\0\0\x0cJXL \r\n\x87\n"
SIGNATURES = (_BARE, CONTAINER)

_HEADER_BYTES = 256
_WIDTH_TO_HEIGHT = (None, (1, 1), (12, 10), (4, 3), (3, 2), (16, 9), (5, 4), (2, 1))
# A number is stored as a choice of one of four (offset, bits) forms, and then that many bits.
_SIDE = ((1, 9), (1, 13), (1, 18), (1, 30))
_DEPTH = ((8, 0), (10, 0), (12, 0), (1, 6))
_FLOAT_DEPTH = ((32, 0), (16, 0), (24, 0), (1, 6))
_CHANNEL_COUNT = ((0, 0), (1, 0), (2, 4), (1, 12))
_ENUM = ((0, 0), (1, 0), (2, 4), (18, 6))
_RGB, _GREY, _D65, _CUSTOM, _P3 = 0, 1, 1, 2, 11


@dataclass(frozen=True)
class Header:
    pixels: int
    depth: int  # bits in a sample
    code_points: CodePoints | None  # None for sRGB, and for what H.273 cannot name


class _Bits:
    def __init__(self, data: bytes) -> None:
        self._rest = int.from_bytes(data, "little")

    def take(self, count: int = 1) -> int:
        self._rest, value = divmod(self._rest, 1 << count)
        return value

    def number(self, forms: tuple[tuple[int, int], ...]) -> int:
        offset, count = forms[self.take(2)]
        return offset + self.take(count)


def boxes(file: IO[bytes]) -> Iterator[tuple[bytes, int]]:
    """The kind and length of each box of a container. The file stands at the box's content when it is given."""
    end, at = file.seek(0, 2), file.seek(0)
    while len(header := file.read(8)) == 8:
        size, kind = struct.unpack(">I4s", header)
        size = int.from_bytes(file.read(8)) if size == 1 else size or end - at
        if not file.tell() <= at + size <= end:
            return
        yield kind, at + size - file.tell()
        at = file.seek(at + size)


def read_header(content: bytes) -> Header:
    bits = _Bits(_start_of_codestream(content).removeprefix(_BARE))
    pixels = _pixels(bits)
    if bits.take():  # all else has its default
        return Header(pixels, 8, None)
    if bits.take():  # there are extra fields
        bits.take(3)  # the orientation, which the decoder applies
        if bits.take():
            _pixels(bits)  # the size at which to show it
        if bits.take(2):  # a preview or an animation, which photos do not have
            return Header(pixels, 8, None)
    floating = bits.take()
    depth = bits.number(_FLOAT_DEPTH if floating else _DEPTH)
    bits.take(5 if floating else 1)  # the exponent's width, and a hint for the decoder
    return Header(pixels, depth, _code_points(bits))


def first_frame(content: bytes, header: Header) -> Image.Image:
    """Upright, with 8 bits in each sample."""
    import imagecodecs

    samples = imagecodecs.jpegxl_decode(content, index=0, numthreads=1)
    if samples.dtype != np.uint8:
        white = 1 if samples.dtype.kind == "f" else 2 ** (header.depth if header.depth > 8 else 16) - 1
        samples = (np.nan_to_num(samples * np.float32(255 / white)) + 0.5).clip(0, 255).astype(np.uint8)
    return Image.fromarray(samples)


def _start_of_codestream(content: bytes) -> bytes:
    if content.startswith(_BARE):
        return content[:_HEADER_BYTES]
    file, start = BytesIO(content), b""
    for kind, length in boxes(file):
        if kind in (b"jxlc", b"jxlp"):  # the whole stream, or a part of it after the part's number
            start += file.read(min(length, _HEADER_BYTES))[4 if kind == b"jxlp" else 0 :]
        if len(start) >= _HEADER_BYTES:
            break
    if not start.startswith(_BARE):
        raise ValueError("the JPEG XL file has no whole picture")
    return start


def _pixels(bits: _Bits) -> int:
    in_eighths = bits.take()

    def side() -> int:
        return 8 * (bits.take(5) + 1) if in_eighths else bits.number(_SIDE)

    height = side()
    ratio = _WIDTH_TO_HEIGHT[bits.take(3)]
    return height * (height * ratio[0] // ratio[1] if ratio else side())


def _code_points(bits: _Bits) -> CodePoints | None:
    if not all(bits.take() for _ in range(bits.number(_CHANNEL_COUNT))):
        return None  # an extra channel is more than plain transparency
    bits.take()  # whether the samples are coded as XYB
    if bits.take() or bits.take():
        return None  # sRGB, or an ICC profile
    space = bits.number(_ENUM)
    if space not in (_RGB, _GREY) or bits.number(_ENUM) != _D65:
        return None
    primaries = bits.number(_ENUM) if space == _RGB else SRGB
    if primaries == _CUSTOM or bits.take():  # the last bit announces a plain gamma
        return None
    return CodePoints(DISPLAY_P3 if primaries == _P3 else primaries, bits.number(_ENUM))

"""Pictures of any colour space as sRGB: by an ICC profile, or by the code points of ITU-T H.273, as for HDR."""

import io
import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms

Light = NDArray[np.float64]

_PQ, _HLG = 16, 18
_EXPONENTS = {5: 2.8, 8: 1.0, 17: 2.6}  # of the transfer functions that are plain powers, and far from sRGB's
SRGB, BT2020, DISPLAY_P3 = 1, 9, 12
# The chromaticities of red, green and blue. All three spaces have the same white.
_PRIMARIES = {
    SRGB: ((0.640, 0.330), (0.300, 0.600), (0.150, 0.060)),
    BT2020: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)),
    DISPLAY_P3: ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060)),
}
_D65 = (0.3127, 0.3290)
_PAPER_WHITE_NITS = 203  # where ITU-R BT.2408 puts the white of an ordinary picture
_KNEE = 0.6  # light below this share of paper white is kept as it is, and the rest makes room for the highlights


class CodePoints(NamedTuple):
    primaries: int
    transfer: int
    exponent: float | None = None
    """The power that turns the signal into light, where a file gives one instead of a transfer function."""


def to_srgb(image: Image.Image, profile: bytes | None, code_points: CodePoints | None) -> Image.Image:
    """RGB with no metadata. An HDR file's code points outrank its profile, which cannot describe it."""
    if profile and not code_points and (tag := re.search(rb"cicp\0{4}(.)(.)\0", profile, re.DOTALL)):
        code_points = CodePoints(*map(ord, tag.groups()))
    if code_points and (code_points.transfer in (_PQ, _HLG) or not profile):
        image = _by_code_points(image.convert("RGB"), code_points)
    elif profile:
        image = image.convert("L") if profile[16:20] == b"GRAY" else image  # the header names the profile's space
        with suppress(ImageCms.PyCMSError):  # a broken or mismatched profile leaves the plain conversion
            image = (
                ImageCms.profileToProfile(image, io.BytesIO(profile), ImageCms.createProfile("sRGB"), outputMode="RGB")
                or image
            )
    image = image.convert("RGB")
    image.info.clear()
    return image


def _by_code_points(image: Image.Image, code_points: CodePoints) -> Image.Image:
    primaries = code_points.primaries if code_points.primaries in _PRIMARIES else SRGB
    exponent = code_points.exponent or _EXPONENTS.get(code_points.transfer)
    if primaries == SRGB and code_points.transfer not in (_PQ, _HLG) and not exponent:
        return image
    to_light = {_PQ: _pq_light, _HLG: _hlg_light}.get(code_points.transfer, _srgb_light)
    light = (np.asarray(image) / 255) ** exponent if exponent else to_light(np.asarray(image) / 255)
    light = (light @ np.linalg.solve(_to_xyz(SRGB), _to_xyz(primaries)).T).clip(min=0)
    light = (_with_highlights_compressed(light) if code_points.transfer in (_PQ, _HLG) else light).clip(max=1)
    signal = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return Image.fromarray((255 * signal).round().astype(np.uint8))


def _to_xyz(primaries: int) -> Light:
    """The matrix from linear RGB to CIE XYZ."""
    *colours, white = (np.array([x / y, 1, (1 - x - y) / y]) for x, y in (*_PRIMARIES[primaries], _D65))
    columns = np.column_stack(colours)
    return np.asarray(columns * np.linalg.solve(columns, white))


def _srgb_light(signal: Light) -> Light:
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def _pq_light(signal: Light) -> Light:
    """The perceptual quantiser of ITU-R BT.2100, table 4, in units of paper white."""
    m1, m2, c1, c2, c3 = 2610 / 16384, 2523 / 32, 3424 / 4096, 2413 / 128, 2392 / 128
    root = signal ** (1 / m2)
    nits = 10_000 * ((root - c1).clip(min=0) / (c2 - c3 * root)) ** (1 / m1)
    return np.asarray(nits / _PAPER_WHITE_NITS)


def _hlg_light(signal: Light) -> Light:
    """Hybrid log-gamma of ITU-R BT.2100, table 5, on its reference display of 1,000 nits, in units of paper white."""
    a, b, c, gamma = 0.17883277, 0.28466892, 0.55991073, 1.2
    scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - c) / a) + b) / 12)
    luminance = scene @ _to_xyz(BT2020)[1]
    nits = 1000 * luminance[..., None] ** (gamma - 1) * scene
    return np.asarray(nits / _PAPER_WHITE_NITS)


def _with_highlights_compressed(light: Light) -> Light:
    """Bend what lies above the knee so that the picture's peak becomes white, by Reinhard's extended operator.

    A pixel's three channels are scaled alike, which keeps its hue. A picture with nothing above white is unchanged.
    """
    brightest = light.max(axis=-1, keepdims=True).clip(min=_KNEE)
    excess = (brightest - _KNEE) / (1 - _KNEE)
    peak = max(1.0, float(excess.max()))
    bent = _KNEE + (1 - _KNEE) * excess * (1 + excess / peak**2) / (1 + excess)
    return np.asarray(light * bent / brightest)

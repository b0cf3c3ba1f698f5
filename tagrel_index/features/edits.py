"""Whether an edited picture is still the same one, and how it was turned."""

import io

import numpy as np
from PIL import Image

from tagrel_index.features.decoding import UPRIGHT

_SIDE = 32
_LEAST_CORRELATION = 0.9  # new colours, sizes and formats stay above this, and a crop soon falls below it
_TURN_MARGIN = 0.002  # a symmetrical picture fits itself in several ways, and is taken not to have been turned


def thumbnail(preview: bytes) -> bytes:
    """The grey levels of a small square, which is all that `orientation_between` compares."""
    return Image.open(io.BytesIO(preview)).convert("L").resize((_SIDE, _SIDE), Image.Resampling.BOX).tobytes()


def orientation_between(before: bytes, after: bytes) -> int | None:
    """The EXIF orientation that turns one thumbnail into the other. None if they are of different pictures."""
    if before == after:
        return 1
    earlier, later = (Image.frombytes("L", (_SIDE, _SIDE), levels) for levels in (before, after))
    fits = {1: _correlation(earlier, later)}
    for orientation, turn in UPRIGHT.items():
        fits[orientation] = _correlation(earlier.transpose(turn), later) - _TURN_MARGIN
    best = max(fits, key=fits.__getitem__)
    return best if fits[best] >= _LEAST_CORRELATION else None


def _correlation(one: Image.Image, other: Image.Image) -> float:
    first, second = (np.asarray(picture, dtype=float).ravel() for picture in (one, other))
    return float(np.corrcoef(first, second)[0, 1]) if first.std() and second.std() else 0

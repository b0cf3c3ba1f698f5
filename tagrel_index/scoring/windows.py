"""The stored form of an image's windows: the parts of the picture that are scored one by one.

A window is the signs of its vector along fixed axes, and its box. The first window is the whole picture.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tagrel_index.arrays import Floats, Ints

COUNT = 88
BITS = 512
EDGE = 255
"""A box is (xmin, ymin, xmax, ymax), a byte each. This stands for the upright picture's whole width or height."""

WINDOWS = np.dtype([("signs", np.uint8, (COUNT, BITS // 8)), ("boxes", np.uint8, (COUNT, 4))])
"""One image's windows, in 5,984 bytes."""

Windows = NDArray[np.void]
"""An array (images,) of `WINDOWS`."""
Bytes = NDArray[np.uint8]


class WindowFrame(NamedTuple):
    """What a feature set's windows are measured in. It is the same for every collection, so that models can travel."""

    axes: Floats
    """(d, BITS). A window's signs are those of `vector @ axes - origin`, so `text @ axes` are weights on its signs."""
    origin: Floats


def unpacked(signs: Bytes) -> Floats:
    """Stored signs (..., BITS / 8) as +1 and -1, (..., BITS)."""
    return np.unpackbits(signs, axis=-1).astype(np.float32) * 2 - 1


def fractions(boxes: Bytes) -> Floats:
    """Stored boxes (..., 4) in fractions of the picture's width and height."""
    return boxes.astype(np.float32) / EDGE


def packed_boxes(windows: Windows, chosen: Ints) -> Ints:
    """The boxes of some windows (images, m) of each image, each as the 32-bit integer that tagrel.scores holds."""
    boxes = np.ascontiguousarray(windows["boxes"]).view(">i4")[:, :, 0]
    return np.take_along_axis(boxes, chosen, axis=1).astype(np.int32)


def of_rows(windows: Windows | None, rows: Ints) -> Windows | None:
    """Some images' windows, if the features have any."""
    return None if windows is None else windows[rows]

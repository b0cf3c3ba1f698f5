"""Vectors rounded to a few bits, which PostgreSQL can compare without any extension.

A sketch holds a unit vector's distance from the centre of its collection, with each dimension measured in its own
spread. Embeddings share a large common part, and without the centre most bits would say the same of every image.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tagrel_index.arrays import Floats

BITS = 5
LEAST_SPREAD = 0.1
"""Of the usual one. A dimension that hardly varied in the first vectors may do so later."""


class Frame(NamedTuple):
    centre: Floats
    spread: Floats


class Sketches(NamedTuple):
    planes: NDArray[np.uint8]
    """(n, BITS, d): the bits of each dimension, the highest first. The highest is its sign."""
    sign_size: Floats
    """What a sign stands for when it is taken alone, such that a product with the vector itself comes out right."""
    step: Floats
    """What the lowest bit stands for."""
    lean: Floats
    """The product of the centre and the distance from it."""


def unit_rows(matrix: Floats) -> Floats:
    lengths = np.linalg.norm(matrix.astype(np.float64), axis=1, keepdims=True)
    return np.asarray(matrix / np.where(lengths > 0, lengths, 1), np.float32)


def fit_frame(matrix: Floats) -> Frame:
    units = unit_rows(matrix)
    spread = units.std(axis=0)
    usual = max(float(np.sqrt(np.mean(spread**2))), 1e-6)
    return Frame(units.mean(axis=0), spread.clip(min=LEAST_SPREAD * usual))


def sketch(matrix: Floats, frame: Frame) -> Sketches:
    offsets = unit_rows(matrix) - frame.centre
    scaled = offsets / frame.spread
    sizes = np.abs(scaled).clip(min=1e-12)
    half = 1 << (BITS - 1)
    step = sizes.max(axis=1) / half
    levels = (np.floor(scaled / step[:, None]) + half).clip(0, 2 * half - 1).astype(np.uint8)
    planes = (levels[:, None, :] >> np.arange(BITS - 1, -1, -1, dtype=np.uint8)[:, None]) & 1
    return Sketches(planes, (sizes**2).sum(axis=1) / sizes.sum(axis=1), step, offsets @ frame.centre)

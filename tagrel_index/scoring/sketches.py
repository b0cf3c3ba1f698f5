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
    length: Floats
    """Of the vector itself."""


class Rounded(NamedTuple):
    """What some of the bits of n sketches say of their vectors."""

    bits: int
    """For each dimension."""
    numbers: Floats
    """(n, d): the unit vector's distance from the centre, in spreads."""
    error: Floats
    """About how far each vector's numbers are off."""
    length: Floats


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
    length = np.linalg.norm(matrix.astype(np.float64), axis=1).astype(np.float32)
    return Sketches(planes, (sizes**2).sum(axis=1) / sizes.sum(axis=1), step, offsets @ frame.centre, length)


def by_signs(signs: NDArray[np.uint8], sign_size: Floats, step: Floats, length: Floats) -> Rounded:
    """From the first plane alone, (n, d)."""
    numbers = (2 * signs.astype(np.float32) - 1) * sign_size[:, None]
    # Normal numbers are off by 0.6 sign sizes, and the largest is under 3 sign sizes. A vector that has a far larger
    # number is off by more.
    largest = step * (1 << (BITS - 1))
    return Rounded(1, numbers, 0.6 * np.maximum(sign_size, largest / 3), length)


def by_levels(planes: NDArray[np.uint8], step: Floats, length: Floats) -> Rounded:
    """From all the planes, (n, BITS, d)."""
    levels = np.zeros((len(planes), planes.shape[2]), dtype=np.uint8)
    for plane in range(BITS):
        levels = 2 * levels + planes[:, plane]
    numbers = (levels.astype(np.float32) - ((1 << BITS) - 1) / 2) * step[:, None]
    return Rounded(BITS, numbers, step / np.float32(12**0.5), length)  # the deviation of rounding to whole steps

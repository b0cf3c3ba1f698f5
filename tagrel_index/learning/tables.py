"""Scoring a batch of images against many lookup tables at once."""

from collections.abc import Sequence

import numpy as np
from numba import njit

from tagrel_index.learning.arrays import Floats
from tagrel_index.learning.grid import SEGMENTS, Grid


class Tables:
    def __init__(self, tables: Sequence[Floats], grid: Grid) -> None:
        self._grid = grid
        self._packed = np.stack(tables, axis=-1).astype(np.float32, copy=False)
        self.nbytes = self._packed.nbytes

    def score(self, vectors: Floats) -> Floats:
        scores = np.zeros((len(vectors), self._packed.shape[2]), dtype=np.float32)
        for start in range(0, len(vectors), 256):
            _accumulate(self._packed, self._grid.positions(vectors[start : start + 256]), scores[start : start + 256])
        return scores


@njit(cache=True, fastmath=True, nogil=True)
def _accumulate(packed: Floats, positions: Floats, scores: Floats) -> None:
    for dimension in range(packed.shape[0]):
        for image in range(len(positions)):
            segment = min(int(positions[image, dimension]), SEGMENTS - 1)
            part = positions[image, dimension] - np.float32(segment)
            left, right, total = packed[dimension, segment], packed[dimension, segment + 1], scores[image]
            for tag in range(len(total)):
                total[tag] += left[tag] + part * (right[tag] - left[tag])

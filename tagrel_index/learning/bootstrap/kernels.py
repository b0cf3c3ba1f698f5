"""The linear and intersection kernels, each with the compression that makes an ensemble cost one model.

A kernel is bound to a set of vectors and addresses them by row. A compressed function is a weight vector or a table.
"""

from collections.abc import Sequence
from copy import copy
from typing import Protocol, Self

import numpy as np
from numba import njit

from tagrel_index.arrays import Floats, Ints
from tagrel_index.evidence.spectrum import principal_axes
from tagrel_index.scoring.grid import SEGMENTS, Grid
from tagrel_index.scoring.model import Part

_AXES = 512
_ROWS_AT_ONCE = 1000
_DAMPED_SHARE = 0.55  # whitening damps the leading axes that together hold this share of the variance
_FEW_IMAGES, _FEW_EXAMPLES = 2000, 30  # at either count, an axis needs twice the variance to be damped as much


class Kernel(Protocol):
    def embed(self, rows: Ints) -> Floats:
        """The rows as the points that `gram` and `compress` take."""

    def gram(self, points: Floats) -> Floats:
        """The kernel between each pair of points."""

    def compress(self, points: Floats, coefficients: Floats) -> Floats:
        """The sum of coefficient * K(., point), as one function."""

    def score(self, functions: Sequence[Floats], rows: Ints) -> Floats:
        """Each function's value on each row: (functions, rows)."""

    def export(self, function: Floats, bias: float) -> Part:
        """The function as a part that scores the original vectors."""


class LinearKernel:
    """The dot product, after centring and scaling to a total variance of 1, so that C suits any vectors."""

    def __init__(self, vectors: Floats, axes: Floats | None = None) -> None:
        """With `axes` (d, m), the vectors are projected on them first. Exported weights take the original vectors."""
        self._centre, self._axes = vectors.mean(axis=0, dtype=np.float64).astype(np.float32), axes
        self._points = np.empty((len(vectors), (vectors if axes is None else axes).shape[1]), dtype=np.float32)
        for start in range(0, len(vectors), _ROWS_AT_ONCE):
            centred = vectors[start : start + _ROWS_AT_ONCE] - self._centre
            self._points[start : start + _ROWS_AT_ONCE] = centred if axes is None else centred @ axes
        self._variances = np.einsum("ij,ij->j", self._points, self._points, dtype=np.float64) / len(vectors)
        self._gains = self._normalised(np.ones_like(self._variances))

    @classmethod
    def on_principal_axes(cls, vectors: Floats) -> Self:
        rows = np.random.default_rng(0).permutation(len(vectors))[: 8000 if vectors.shape[1] <= 2048 else 2000]
        axes = principal_axes(vectors[rows] - vectors[rows].mean(axis=0), _AXES)
        return cls(vectors, axes if axes.size else None)

    def whitened(self, examples: float = np.inf) -> Self:
        """A view of a kernel on principal axes, with the axes that hold most of the variance damped.

        Without damping, a few broad themes would dominate every tag's model. Damping gives more weight to the lesser
        axes. In a small collection those are poorly estimated, and a few examples are mostly noise along them, so the
        damping is milder in both cases.
        """
        variances = self._variances
        last_damped = np.searchsorted(variances.cumsum(), _DAMPED_SHARE * variances.sum()).clip(max=len(variances) - 1)
        level = (variances[last_damped] or 1) * (1 + _FEW_IMAGES / len(self._points))
        level = level * (1 + (_FEW_EXAMPLES / max(examples, 1)) ** 2)
        view = copy(self)
        view._gains = self._normalised(1 / np.sqrt(1 + variances / level))
        return view

    def ridged(self, penalty: float) -> Self:
        """A view of a kernel on principal axes, scaled so that ridge regression is the mean of label times point.

        `penalty` is measured as a share of the total variance.
        """
        view = copy(self)
        view._gains = (1 / np.sqrt(self._variances + penalty * (self._variances.sum() or 1))).astype(np.float32)
        return view

    def steadiest(self, penalty: float) -> Floats:
        """The direction (d,) that all vectors have in common: their mean, without the axes along which they vary."""
        if self._axes is None:
            return np.asarray(self._centre)
        varying = self._variances / (self._variances + penalty * self._variances.sum())
        return np.asarray(self._centre - self._axes @ (self._centre @ self._axes * varying), dtype=np.float32)

    def _normalised(self, gains: Floats) -> Floats:
        return np.asarray(gains / (np.sqrt(gains**2 @ self._variances) or 1), dtype=np.float32)

    def embed(self, rows: Ints) -> Floats:
        points = self._points[rows]
        points *= self._gains
        return points

    def gram(self, points: Floats) -> Floats:
        return points @ points.T

    def compress(self, points: Floats, coefficients: Floats) -> Floats:
        """Equation 3 of Li and Snoek (2013)."""
        return coefficients @ points

    def discriminant(self, rows: Ints, weights: Floats) -> Floats:
        """The rows' weighted mean: on whitened points, a classifier that takes no training."""
        return self.compress(self.embed(rows), (weights / weights.sum()).astype(np.float32))

    def score(self, functions: Sequence[Floats], rows: Ints) -> Floats:
        scores: Floats = dots(self._points, rows, np.array(functions, dtype=np.float32) * self._gains)
        return scores

    def export(self, function: Floats, bias: float) -> Part:
        weights = function * self._gains if self._axes is None else self._axes @ (function * self._gains)
        return Part(weights, bias - float(weights.astype(np.float64) @ self._centre))


class IntersectionKernel:
    """The sum over dimensions of min(x, y), on a grid's range and scale."""

    def __init__(self, vectors: Floats, grid: Grid) -> None:
        self._vectors, self._grid = vectors, grid
        self._unit = (grid.step * grid.scale).astype(np.float32)  # what one segment adds to the kernel

    def embed(self, rows: Ints) -> Floats:
        return self._grid.positions(self._vectors[rows]) * self._unit

    def gram(self, points: Floats) -> Floats:
        gram: Floats = _intersections(points)
        return gram

    def compress(self, points: Floats, coefficients: Floats) -> Floats:
        """Equation 5 of Li and Snoek (2013), at each knot."""
        table: Floats = _tabulate(points, coefficients, self._unit)
        return table

    def score(self, functions: Sequence[Floats], rows: Ints) -> Floats:
        tables = np.array(functions, dtype=np.float32)
        scores: Floats = _look_up(self._vectors, rows, self._grid.low, 1 / self._grid.step, tables)
        return scores

    def export(self, function: Floats, bias: float) -> Part:
        return Part(function, bias)


@njit(cache=True, fastmath=True, nogil=True)
def dots(points: Floats, rows: Ints, weights: Floats) -> Floats:
    scores = np.empty((len(weights), len(rows)), dtype=np.float32)
    for number in range(len(rows)):
        point = points[rows[number]]
        for function in range(len(weights)):
            total = np.float32(0)
            for dimension in range(len(point)):
                total += point[dimension] * weights[function, dimension]
            scores[function, number] = total
    return scores


@njit(cache=True, fastmath=True, nogil=True)
def _intersections(points: Floats) -> Floats:
    gram = np.empty((len(points), len(points)), dtype=np.float32)
    last = len(points) - 1
    for top in range(0, len(points), 4):  # four rows at a time, so that each load of another point serves four sums
        i0, i1, i2, i3 = top, min(top + 1, last), min(top + 2, last), min(top + 3, last)
        a0, a1, a2, a3 = points[i0], points[i1], points[i2], points[i3]
        for j in range(top, len(points)):
            b = points[j]
            s0 = s1 = s2 = s3 = np.float32(0)
            for dimension in range(len(b)):
                s0 += min(a0[dimension], b[dimension])
                s1 += min(a1[dimension], b[dimension])
                s2 += min(a2[dimension], b[dimension])
                s3 += min(a3[dimension], b[dimension])
            gram[i0, j], gram[i1, j], gram[i2, j], gram[i3, j] = s0, s1, s2, s3
            gram[j, i0], gram[j, i1], gram[j, i2], gram[j, i3] = s0, s1, s2, s3
    return gram


@njit(cache=True, fastmath=True, nogil=True)
def _tabulate(points: Floats, coefficients: Floats, unit: Floats) -> Floats:
    table = np.zeros((len(unit), SEGMENTS + 1), dtype=np.float32)
    for start in range(0, len(unit), 32):  # a block's sums stay in the first-level cache
        width = min(32, len(unit) - start)
        sums = np.zeros((width, SEGMENTS, 2))
        for number in range(len(points)):
            if coefficients[number]:
                for offset in range(width):
                    height = points[number, start + offset]
                    segment = min(int(height / unit[start + offset]), SEGMENTS - 1)
                    sums[offset, segment, 0] += coefficients[number]
                    sums[offset, segment, 1] += coefficients[number] * height
        for offset in range(width):
            # Support vectors below a knot add their own height; the others add the knot's.
            above, below = sums[offset, :, 0].sum(), 0.0
            for segment in range(SEGMENTS):
                above -= sums[offset, segment, 0]
                below += sums[offset, segment, 1]
                table[start + offset, segment + 1] = below + above * (segment + 1) * unit[start + offset]
    return table


@njit(cache=True, fastmath=True, nogil=True)
def _look_up(vectors: Floats, rows: Ints, low: Floats, per_step: Floats, tables: Floats) -> Floats:
    scores = np.empty((len(tables), len(rows)), dtype=np.float32)
    cells, parts = np.empty(len(low), dtype=np.uint32), np.empty(len(low), dtype=np.float32)
    flat = tables.reshape(len(tables), -1)
    for number in range(len(rows)):
        vector = vectors[rows[number]]
        for dimension in range(len(low)):
            position = (vector[dimension] - low[dimension]) * per_step[dimension]
            position = min(max(position, np.float32(0)), np.float32(SEGMENTS - 1e-4))
            cells[dimension] = np.int32(position) + dimension * (SEGMENTS + 1)
            parts[dimension] = position - np.floor(position)
        for function in range(len(tables)):
            table, total = flat[function], np.float32(0)
            for dimension in range(len(low)):
                left = table[cells[dimension]]
                total += left + parts[dimension] * (table[cells[dimension] + np.uint32(1)] - left)
            scores[function, number] = total
    return scores

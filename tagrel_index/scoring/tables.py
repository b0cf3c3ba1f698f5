"""Scoring a batch of images against many lookup tables at once.

The loop is bound by how fast table entries leave the cache, so they are 16-bit integers. A segment's two ends lie side
by side, which makes interpolation one multiply-add for eight tags. The tags lie in blocks whose sums fit in registers,
and a few dimensions at a time serve the whole batch from the second-level cache.
"""

from collections.abc import Sequence
from typing import Any

import numba.core.cgutils
import numba.extending
import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import njit, types

from tagrel_index.arrays import Floats, Ints
from tagrel_index.scoring.grid import SEGMENTS, Grid

cgutils: Any = numba.core.cgutils
intrinsic: Any = numba.extending.intrinsic

_WIDE, _NARROW = 64, 8  # tags in a block; the last few tags take narrow blocks, so that padding costs little
_DIMENSIONS = 8  # in one run of integer sums
_ONE = 2048  # the interpolation weights add up to this; 32,767 * _ONE * _DIMENSIONS fits in 32 bits
_LINES = 4  # prefetched for each image
_BATCH = 1024


class Tables:
    """Lookup tables (d, 51) on one grid, packed for speed."""

    def __init__(self, tables: Sequence[Floats], grid: Grid) -> None:
        self._low, self._per_step, self._count = grid.low, 1 / grid.step, len(tables)
        wide, narrow = len(tables) // _WIDE, -(-(len(tables) % _WIDE) // _NARROW)
        self._wide = aligned((wide, len(grid.low), SEGMENTS, _WIDE, 2))
        self._narrow = aligned((narrow, len(grid.low), SEGMENTS, _NARROW, 2))
        self._units, self._offsets = np.zeros((2, len(tables)), dtype=np.float32)
        slots = [block[:, :, lane] for block in (*self._wide, *self._narrow) for lane in range(block.shape[2])]
        for tag, table in enumerate(tables):
            middle = table.mean(axis=1, keepdims=True)
            self._offsets[tag], self._units[tag] = middle.sum(), (np.abs(table - middle).max() or 1) / 32_767
            levels = np.rint((table - middle) / self._units[tag]).astype(np.int16)
            slots[tag].view(np.int32)[:] = np.stack([levels[:, :-1], levels[:, 1:]], axis=-1).view(np.int32)
        self.nbytes = self._wide.nbytes + self._narrow.nbytes

    def score(self, vectors: Floats) -> Floats:
        """Each table's sum for each vector: (vectors, tables)."""
        vectors = np.ascontiguousarray(vectors, dtype=np.float32)
        sums = np.empty((len(vectors), len(self._wide) * _WIDE + len(self._narrow) * _NARROW), dtype=np.float32)
        for start in range(0, len(vectors), _BATCH):
            batch = slice(start, start + _BATCH)
            _score(self._wide, self._narrow, _locate(vectors[batch], self._low, self._per_step), sums[batch])
        return sums[:, : self._count] * (self._units / _ONE) + self._offsets


def aligned(shape: tuple[int, ...]) -> Ints:
    """Zeros that start on a cache line, so that no load straddles two."""
    size = int(np.prod(shape))
    raw = np.zeros(size + 32, dtype=np.int16)
    return raw[-raw.ctypes.data % 64 // 2 :][:size].reshape(shape)


@njit(cache=True, nogil=True)
def _locate(vectors: Floats, low: Floats, per_step: Floats) -> Ints:
    """(runs, images, 2, dimensions): each value's segment, then the weights of its two ends as a pair of int16."""
    width = len(low)
    runs = -(-width // _DIMENSIONS)
    places = np.empty((runs, len(vectors), 2, _DIMENSIONS), dtype=np.int32)
    segments, weights = np.zeros(runs * _DIMENSIONS, dtype=np.int32), np.zeros(runs * _DIMENSIONS, dtype=np.int32)
    firsts = (np.arange(width) * SEGMENTS).astype(np.int32)
    for image in range(len(vectors)):
        vector = vectors[image]
        for dimension in range(width):
            position = (vector[dimension] - low[dimension]) * per_step[dimension]
            position = position if position > 0 else np.float32(0)  # not even a NaN may leave the table
            fixed = np.int32(np.float32(_ONE) * min(position, np.float32(SEGMENTS - 1 / _ONE)) + np.float32(0.5))
            part = np.int32(fixed & (_ONE - 1))
            segments[dimension] = firsts[dimension] + np.int32(fixed >> 11)
            weights[dimension] = np.int32(part << 16) + np.int32(_ONE - part)
        for run in range(runs):
            for offset in range(_DIMENSIONS):
                places[run, image, 0, offset] = segments[np.uint64(run * _DIMENSIONS + offset)]
                places[run, image, 1, offset] = weights[np.uint64(run * _DIMENSIONS + offset)]
    return places


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def _interpolate(typing: Any, block: Any, places: Any, sums: Any, image: Any, tags: Any) -> Any:
    """Add one run of dimensions to one image's sums for a block of tags.

    numba does not keep an array of sums in registers, so this is written in LLVM's portable vector types.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        table, place, total = (
            context.make_array(kind)(context, builder, array).data
            for kind, array in zip(signature.args[:3], arguments[:3], strict=True)
        )
        int16, int32, int64, lanes = ir.IntType(16), ir.IntType(32), ir.IntType(64), tags.literal_value
        pairs, products, ints = ir.VectorType(int16, 16), ir.VectorType(int32, 16), ir.VectorType(int32, 8)
        floats = ir.VectorType(ir.FloatType(), 8)
        place = builder.gep(place, [builder.mul(arguments[3], int64(2 * _DIMENSIONS))])
        total = builder.gep(total, [builder.mul(arguments[3], int64(lanes))])
        running = [cgutils.alloca_once_value(builder, ints(None)) for _ in range(lanes // 8)]

        def vector_at(pointer: Any, offset: int, kind: Any) -> Any:
            return builder.bitcast(builder.gep(pointer, [int64(offset)]), kind.as_pointer())

        # While the batch works through this run, bring in the next run's entries, a few cache lines an image.
        run_size = _DIMENSIONS * SEGMENTS * 2 * lanes
        first_row = builder.mul(builder.udiv(builder.load(place), int32(SEGMENTS)), int32(SEGMENTS))
        ahead = builder.gep(table, [builder.mul(builder.zext(first_row, int64), int64(2 * lanes))])
        ahead = builder.gep(ahead, [builder.urem(builder.mul(arguments[3], int64(32 * _LINES)), int64(run_size))])
        hint = ir.FunctionType(ir.VoidType(), [ahead.type, int32, int32, int32])
        prefetch = cgutils.get_or_insert_function(builder.module, hint, "llvm.prefetch.p0")
        for line in range(_LINES):
            builder.call(prefetch, [builder.gep(ahead, [int64(run_size + 32 * line)]), int32(0), int32(2), int32(1)])

        with cgutils.for_range(builder, int64(_DIMENSIONS)) as loop:
            segment = builder.sext(builder.load(builder.gep(place, [loop.index])), int64)
            row = builder.gep(table, [builder.mul(segment, int64(2 * lanes))])
            weights = builder.load(builder.gep(place, [builder.add(loop.index, int64(_DIMENSIONS))]))
            weights = builder.insert_element(ints(None), weights, int32(0))
            weights = builder.sext(
                builder.bitcast(builder.shuffle_vector(weights, weights, ints(None)), pairs), products
            )
            for number, slot in enumerate(running):
                ends = builder.sext(builder.load(vector_at(row, 16 * number, pairs), align=2), products)
                weighted = builder.mul(ends, weights)
                left, right = (builder.shuffle_vector(weighted, weighted, ints([*range(e, 16, 2)])) for e in (0, 1))
                builder.store(builder.add(builder.load(slot), builder.add(left, right)), slot)
        for number, slot in enumerate(running):
            target = vector_at(total, 8 * number, floats)
            added = builder.fadd(builder.load(target, align=4), builder.sitofp(builder.load(slot), floats))
            builder.store(added, target, align=4)

    return types.void(block, places, sums, types.int64, tags), generate


@njit(cache=True, nogil=True)
def _score(wide: Ints, narrow: Ints, places: Ints, sums: Floats) -> None:
    for number in range(len(wide)):
        block, totals = wide[number], np.zeros((len(sums), _WIDE), dtype=np.float32)
        for run in places:
            for image in range(len(sums)):
                _interpolate(block, run, totals, image, _WIDE)
        sums[:, number * _WIDE : (number + 1) * _WIDE] = totals
    for number in range(len(narrow)):
        block, totals = narrow[number], np.zeros((len(sums), _NARROW), dtype=np.float32)
        for run in places:
            for image in range(len(sums)):
                _interpolate(block, run, totals, image, _NARROW)
        first = len(wide) * _WIDE + number * _NARROW
        sums[:, first : first + _NARROW] = totals

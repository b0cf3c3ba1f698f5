"""Multiplying windows, as they are stored, by many weight vectors at once.

Nothing is unpacked and nothing is multiplied. Four signs have 16 patterns, so their product with four weights is looked
up, and one row of 16-bit integers holds it for a whole block of weight vectors. A window then costs one vector addition
for every four signs, which any processor has. The tables are made on the spot, so a model keeps only its weights.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import njit, types

from tagrel_index.arrays import Floats, Ints
from tagrel_index.scoring.tables import aligned, cgutils, intrinsic
from tagrel_index.scoring.windows import BITS, COUNT, Bytes, Windows

_WIDE, _NARROW = 32, 8  # weight vectors in a block; a row of the wide table is one cache line
_PATTERNS = 16
_BYTES = BITS // 8
_RUN = 16  # bytes of signs. Their part of the wide table takes 32 KB, and stays in the first-level cache
_IMAGES_AT_ONCE = 8
_LARGEST_SUM = 32_767 - BITS // 2  # rounding may lengthen each weight by a half
_SQUARINGS = 5
_NEGLIGIBLE = -20.0  # a window whose product is further under the best counts as if it were only this far
# With given types, a block of columns is compiled once, whether or not it happens to be contiguous.
_TABLE, _SUMS = types.int16[:, :, ::1], types.int16[:, ::1]
_SIGNS = types.Array(types.uint8, 2, "C", readonly=True)


class SignWeights:
    """Weight vectors (m, BITS), rounded to integers whose sum fits in 16 bits whatever the signs are.

    The sums are exact, so a window's product depends neither on its batch nor on the processor.
    """

    def __init__(self, weights: Floats) -> None:
        self._units = (np.abs(weights).sum(axis=1) / _LARGEST_SUM).clip(min=1e-30).astype(np.float32)
        self._levels = np.rint(weights / self._units[:, None]).astype(np.int16)
        self.nbytes: int = self._levels.nbytes

    def products(self, signs: Bytes) -> Floats:
        """The product (..., m) of each weight vector with each window's signs (..., BITS / 8), read as +1 and -1."""
        windows = np.ascontiguousarray(signs).reshape(-1, _BYTES)
        products = np.empty((len(windows), len(self._units)), dtype=np.float32)
        for block, table, sums in self._blocks():
            _multiply(table, windows, sums, self._units[block], products[:, block])
        return products.reshape(*signs.shape[:-1], len(self._units))

    def pooled(self, windows: Windows) -> tuple[Floats, Ints]:
        """For each image and weight vector, log(mean(exp(product))) over the image's windows, and the best window.

        That lies between the mean product and the highest. The products themselves never leave the cache.
        """
        signs = np.ascontiguousarray(windows["signs"]).reshape(-1, _BYTES)
        shape = len(windows), len(self._units)
        pooled, best = np.empty(shape, dtype=np.float32), np.empty(shape, dtype=np.uint8)
        for block, table, sums in self._blocks():
            _pool(table, signs, sums, self._units[block], pooled[:, block], best[:, block])
        return pooled, best

    def _blocks(self) -> Iterator[tuple[slice, Ints, Ints]]:
        """Some of the weight vectors, their table, and room for the sums of a few images."""
        for first in range(0, len(self._units), _WIDE):
            block = slice(first, first + _WIDE)
            lanes = _WIDE if len(self._units[block]) > _NARROW else _NARROW
            table = aligned((2 * _BYTES, _PATTERNS, lanes))
            _fill(table, np.ascontiguousarray(self._levels[block].T))
            yield block, table, aligned((_IMAGES_AT_ONCE * COUNT, lanes))


@njit(cache=True, nogil=True)
def _fill(table: Ints, levels: Ints) -> None:
    """Each group of four weights, under each pattern of signs. The first weight goes with the highest bit."""
    for group in range(len(table)):
        a, b, c, d = levels[4 * group], levels[4 * group + 1], levels[4 * group + 2], levels[4 * group + 3]
        for pattern in range(_PATTERNS):
            sa, sb, sc, sd = (pattern >> 2 & 2) - 1, (pattern >> 1 & 2) - 1, (pattern & 2) - 1, (pattern << 1 & 2) - 1
            row = table[group, pattern]
            for lane in range(len(a)):
                row[lane] = sa * a[lane] + sb * b[lane] + sc * c[lane] + sd * d[lane]


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def _add_run(typing: Any, table: Any, windows: Any, sums: Any, window: Any, run: Any, lanes: Any) -> Any:
    """Add one run of a window's signs to its row of sums, in LLVM's portable vector types."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        rows, signs, totals = (
            context.make_array(kind)(context, builder, array).data
            for kind, array in zip(signature.args[:3], arguments[:3], strict=True)
        )
        int64, row = ir.IntType(64), ir.VectorType(ir.IntType(16), lanes.literal_value)
        row_bytes = 2 * lanes.literal_value
        first_byte = builder.mul(arguments[4], int64(_RUN))
        signs = builder.gep(signs, [builder.add(builder.mul(arguments[3], int64(_BYTES)), first_byte)])
        rows = builder.bitcast(rows, ir.IntType(8).as_pointer())
        rows = builder.gep(rows, [builder.mul(first_byte, int64(2 * _PATTERNS * row_bytes))])
        target = builder.gep(builder.bitcast(totals, row.as_pointer()), [arguments[3]])
        # The high and the low halves of the bytes have a sum each, so that an addition need not wait for the last.
        halves = [builder.load(target), row(None)]
        for byte in range(_RUN):
            both = builder.zext(builder.load(builder.gep(signs, [int64(byte)])), int64)
            for half, pattern in enumerate([builder.lshr(both, int64(4)), builder.and_(both, int64(_PATTERNS - 1))]):
                group = builder.gep(rows, [int64((2 * byte + half) * _PATTERNS * row_bytes)])
                found = builder.gep(group, [builder.mul(pattern, int64(row_bytes))])
                halves[half] = builder.add(halves[half], builder.load(builder.bitcast(found, row.as_pointer())))
        builder.store(builder.add(*halves), target)

    return types.void(table, windows, sums, types.int64, types.int64, lanes), generate


@njit(cache=True, nogil=True)
def _sum(table: Ints, windows: Bytes, sums: Ints) -> None:
    sums[:] = 0
    for run in range(_BYTES // _RUN):
        if table.shape[2] == _WIDE:
            for window in range(len(windows)):
                _add_run(table, windows, sums, window, run, _WIDE)
        else:
            for window in range(len(windows)):
                _add_run(table, windows, sums, window, run, _NARROW)


@njit((_TABLE, _SIGNS, _SUMS, types.float32[::1], types.float32[:, :]), cache=True, nogil=True)
def _multiply(table: Ints, windows: Bytes, sums: Ints, units: Floats, products: Floats) -> None:
    for start in range(0, len(windows), len(sums)):
        some = windows[start : start + len(sums)]
        _sum(table, some, sums)
        for window in range(len(some)):
            own, target = sums[window], products[start + window]
            for lane in range(len(units)):
                target[lane] = own[lane] * units[lane]


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def _pool_image(typing: Any, sums: Any, units: Any, peaks: Any, totals: Any, image: Any, lanes: Any) -> Any:
    """For each lane, the highest of an image's sums, and the total of exp(unit * (sum - highest)).

    A peak has the sum in its high bits and the number of windows that follow in its low byte, so that one comparison
    finds both, and the earlier of two equal windows wins.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        int32, count = ir.IntType(32), lanes.literal_value
        shorts, ints, floats = (ir.VectorType(kind, count) for kind in (ir.IntType(16), int32, ir.FloatType()))
        rows, unit, peak_at, total_at = (
            builder.bitcast(context.make_array(kind)(context, builder, array).data, vector.as_pointer())
            for kind, array, vector in zip(signature.args, arguments, (shorts, floats, ints, floats), strict=False)
        )
        rows = builder.gep(rows, [builder.mul(arguments[4], ir.IntType(64)(COUNT))])

        def sums_of(window: Any) -> Any:
            return builder.sext(builder.load(builder.gep(rows, [window])), ints)

        peak = cgutils.alloca_once_value(builder, ints(-(2**31)))
        following = cgutils.alloca_once_value(builder, ints(COUNT - 1))
        with cgutils.for_range(builder, int32(COUNT)) as loop:
            own, highest = (
                builder.or_(builder.shl(sums_of(loop.index), ints(8)), builder.load(following)),
                builder.load(peak),
            )
            builder.store(builder.select(builder.icmp_signed(">", own, highest), own, highest), peak)
            builder.store(builder.sub(builder.load(following), ints(1)), following)
        builder.store(builder.load(peak), peak_at, align=4)

        # No processor has a vector exp. This is a Taylor polynomial at a 32nd of the argument, squared five times.
        highest = builder.ashr(builder.load(peak), ints(8))
        step = builder.fmul(builder.load(unit, align=4), floats(2.0**-_SQUARINGS))
        least, total = floats(_NEGLIGIBLE * 2.0**-_SQUARINGS), cgutils.alloca_once_value(builder, floats(None))
        with cgutils.for_range(builder, int32(COUNT)) as loop:
            x = builder.fmul(builder.sitofp(builder.sub(sums_of(loop.index), highest), floats), step)
            x = builder.select(builder.fcmp_ordered(">", x, least), x, least)
            power = floats(1 / 24)
            for coefficient in (1 / 6, 1 / 2, 1.0, 1.0):
                power = builder.fadd(builder.fmul(power, x), floats(coefficient))
            for _ in range(_SQUARINGS):
                power = builder.fmul(power, power)
            builder.store(builder.fadd(builder.load(total), power), total)
        builder.store(builder.load(total), total_at, align=4)

    return types.void(sums, units, peaks, totals, types.int64, lanes), generate


@njit((_TABLE, _SIGNS, _SUMS, types.float32[::1], types.float32[:, :], types.uint8[:, :]), cache=True, nogil=True)
def _pool(table: Ints, windows: Bytes, sums: Ints, units: Floats, pooled: Floats, best: Ints) -> None:
    padded, totals, peaks = np.zeros(_WIDE, np.float32), np.empty(_WIDE, np.float32), np.empty(_WIDE, np.int32)
    for lane in range(len(units)):
        padded[lane] = units[lane]
    for first in range(0, len(pooled), _IMAGES_AT_ONCE):
        some = windows[first * COUNT : (first + _IMAGES_AT_ONCE) * COUNT]
        _sum(table, some, sums)
        for image in range(len(some) // COUNT):
            if table.shape[2] == _WIDE:
                _pool_image(sums, padded, peaks, totals, image, _WIDE)
            else:
                _pool_image(sums, padded, peaks, totals, image, _NARROW)
            for lane in range(len(units)):
                pooled[first + image, lane] = (peaks[lane] >> 8) * units[lane] + np.log(
                    totals[lane] / np.float32(COUNT)
                )
                best[first + image, lane] = COUNT - 1 - (peaks[lane] & 255)

"""The compiled loops of nearest.py.

Each range has memory of its own, and a call for each range would cost more than its work. So a loop is given a table
with a row of addresses for each range.
"""

from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import njit, types
from numba.np.numpy_support import carray
from numpy.typing import NDArray

from tagrel_index.arrays import Floats, Ints, Mask
from tagrel_index.scoring.tables import cgutils, intrinsic
from tagrel_index.scoring.windows import BITS, COUNT, WINDOWS, Bytes

BLOCK = 64
"""Bytes of signs that are compared at once. A sketch is padded to whole blocks."""
PLANES = 4
"""Bits to which each of a direction's weights is rounded."""
_SIGNS, _SIZES_AND_LEANS, _CHECKSUMS, _VECTORS, _WINDOWS = range(5)  # the table's columns
_WINDOWS_BYTES = WINDOWS.itemsize
_AHEAD = 2048  # bytes of signs
_TOP_LEVEL = (1 << PLANES) - 1
_ANY_ORDER = {"reassoc", "contract"}  # of a sum's terms, so that it can use vector instructions
_Doubles = NDArray[np.float64]


@intrinsic  # type: ignore[untyped-decorator]
def _pointer(typing: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], cgutils.voidptr_t)

    return types.voidptr(types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(typing: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        int32 = ir.IntType(32)
        hint = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
        prefetch = cgutils.get_or_insert_function(builder.module, hint, "llvm.prefetch.p0")
        builder.call(prefetch, [builder.inttoptr(arguments[0], cgutils.voidptr_t), int32(0), int32(2), int32(1)])

    return types.void(types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def _differing(typing: Any, address: Any, planes: Any, blocks: Any) -> Any:
    """How many of the signs at an address differ from each plane, where plane p counts 2 ** p times.

    A whole block is counted at once, in LLVM's portable vector types.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        int64 = ir.IntType(64)
        block = ir.VectorType(int64, BLOCK // 8)
        count, add_up = (
            cgutils.get_or_insert_function(builder.module, ir.FunctionType(result, [block]), f"llvm.{name}.v8i64")
            for result, name in ((block, "ctpop"), (int64, "vector.reduce.add"))
        )
        signs = builder.inttoptr(arguments[0], block.as_pointer())
        weights = context.make_array(signature.args[1])(context, builder, arguments[1]).data
        weights = builder.bitcast(weights, block.as_pointer())
        total = cgutils.alloca_once_value(builder, block(None))
        with cgutils.for_range(builder, arguments[2]) as loop:
            own = builder.load(builder.gep(signs, [loop.index]), align=1)
            for plane in range(PLANES):
                place = builder.add(builder.mul(arguments[2], int64(plane)), loop.index)
                unlike = builder.xor(own, builder.load(builder.gep(weights, [place]), align=1))
                counted = builder.shl(builder.call(count, [unlike]), block(plane))
                builder.store(builder.add(builder.load(total), counted), total)
        return builder.call(add_up, [builder.load(total)])

    return types.int64(types.int64, planes, types.int64), generate


@njit(cache=True, nogil=True, fastmath=_ANY_ORDER, error_model="numpy")
def sketch(vectors: Floats, centre: Floats, spread: Floats) -> tuple[Mask, Floats]:
    """The signs (n, d), and each vector's `sign_size` and `lean`, as `sketches.sketch` has them."""
    is_positive, sizes_and_leans = np.empty(vectors.shape, np.bool_), np.empty((len(vectors), 2), np.float32)
    per_spread = (1 / spread).astype(np.float32)
    for image in range(len(vectors)):
        vector, signs = vectors[image], is_positive[image]
        squared_length = 0.0
        for dimension in range(len(vector)):
            squared_length += np.float64(vector[dimension]) ** 2
        per_length = 1 / np.sqrt(squared_length) if squared_length else 0.0
        squares = sizes = lean = np.float32(0)
        for dimension in range(len(vector)):
            offset = np.float32(vector[dimension] * per_length) - centre[dimension]
            scaled = offset * per_spread[dimension]
            signs[dimension] = scaled >= 0
            squares += scaled * scaled
            sizes += abs(scaled)
            lean += offset * centre[dimension]
        sizes_and_leans[image, 0], sizes_and_leans[image, 1] = squares / (sizes + 1e-12), lean
    return is_positive, sizes_and_leans


@njit(cache=True, nogil=True)
def _checksum(address: int, words: int) -> np.uint32:
    content, total = carray(_pointer(address), words, np.uint32), np.uint32(0)
    for word in range(words):
        total = np.uint32(total + content[word])
    return total


@njit(cache=True, nogil=True)
def note_checksums(addresses: Ints, count: int, width: int) -> None:
    """A file may be damaged while it is mapped, so each row is checked whenever it is scored."""
    checksums = carray(_pointer(addresses[_CHECKSUMS]), (count, 2), np.uint32)
    for row in range(count):
        checksums[row, 0] = _checksum(addresses[_VECTORS] + 4 * width * row, width)
        if addresses[_WINDOWS]:
            checksums[row, 1] = _checksum(addresses[_WINDOWS] + _WINDOWS_BYTES * row, COUNT * BLOCK // 4)


@njit(cache=True, nogil=True)
def by_signs(
    addresses: Ints, starts: Ints, planes: Bytes, width: int, unit: float, lean_weight: float, rough: Floats
) -> None:
    """Fill in `rough`, from `starts[place]` on for each range."""
    blocks = planes.shape[1] // BLOCK
    for place in range(len(addresses)):
        own, signs = rough[starts[place] : starts[place + 1]], addresses[place, _SIGNS]
        sizes_and_leans = carray(_pointer(addresses[place, _SIZES_AND_LEANS]), (len(own), 2), np.float32)
        for row in range(len(own)):
            for block in range(blocks):
                _prefetch(signs + (row * blocks + block) * BLOCK + _AHEAD)
            agreement = _TOP_LEVEL * width - 2 * _differing(signs + row * blocks * BLOCK, planes, blocks)
            own[row] = unit * sizes_and_leans[row, 0] * agreement + lean_weight * sizes_and_leans[row, 1]


@njit(cache=True, nogil=True, fastmath=_ANY_ORDER)
def exactly(
    addresses: Ints,
    places: Ints,
    rows: Ints,
    direction: _Doubles,
    planes: Bytes,
    wholes: _Doubles,
    agreements: _Doubles,
) -> None:
    """Each unit vector's product, or NaN for a damaged row. With planes, also its best window's mean agreement."""
    width = len(direction)
    for image in range(len(rows)):
        own, row = addresses[places[image]], rows[image]
        # The rows lie far apart, so the processor cannot foresee the next. It is fetched while this one is scored.
        following = min(image + 1, len(rows) - 1)
        next_vector = addresses[places[following], _VECTORS] + 4 * width * rows[following]
        next_windows = addresses[places[following], _WINDOWS] + _WINDOWS_BYTES * rows[following]
        checksums = carray(_pointer(own[_CHECKSUMS] + 8 * row), 2, np.uint32)
        fewest, is_whole, fetched = _TOP_LEVEL * BITS, True, 0
        if len(planes) and own[_WINDOWS]:
            start = own[_WINDOWS] + _WINDOWS_BYTES * row
            for offset in range(0, COUNT * BLOCK, BLOCK):
                _prefetch(next_windows + offset)
                _prefetch(next_vector + offset)
                fewest = min(fewest, _differing(start + offset, planes, 1))
            is_whole, fetched = _checksum(start, COUNT * BLOCK // 4) == checksums[1], COUNT * BLOCK
        for offset in range(fetched, 4 * width, BLOCK):
            _prefetch(next_vector + offset)
        start = own[_VECTORS] + 4 * width * row
        is_whole &= _checksum(start, width) == checksums[0]
        vector = carray(_pointer(start), width, np.float32)
        product = squares = 0.0
        for dimension in range(width):
            number = np.float64(vector[dimension])
            product += number * direction[dimension]
            squares += number * number
        cosine = product / np.sqrt(squares) if squares else 0.0
        wholes[image], agreements[image] = cosine if is_whole else np.nan, _TOP_LEVEL - 2 * fewest / BITS

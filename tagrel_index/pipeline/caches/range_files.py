"""One range's vectors and windows, and the file that holds them. A file is replaced whole, and never changed."""

import ctypes
import mmap
import os
import secrets
import struct
import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from xxhash import xxh3_64_intdigest

from tagrel_index.scoring.windows import WINDOWS, Windows
from tagrel_index.store.inputs.vectors import Ids, Vectors

# The magic; the numbers of images, of dimensions and of images with windows; a checksum for each of the four arrays.
_HEADER = struct.Struct("=8s3Q4Q")
_MAGIC = b"TAGRELR1"

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_void_p
_libc.mmap.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_int64
_libc.munmap.argtypes = ctypes.c_void_p, ctypes.c_size_t


@dataclass(frozen=True, eq=False)
class HeldRange:
    """The images that have a vector, in order of id."""

    ids: Ids
    digests: Ids
    vectors: Vectors
    windows: Windows | None

    @property
    def stamp(self) -> int:
        return int(np.bitwise_xor.reduce(self.digests))

    @property
    def nbytes(self) -> int:
        return _HEADER.size + sum(array.nbytes for array in _arrays(self))

    def between(self, first_image: int, last_image: int) -> Self:
        return self.rows(slice(np.searchsorted(self.ids, first_image), np.searchsorted(self.ids, last_image, "right")))

    def only(self, image_ids: ArrayLike) -> Self:
        return self.rows(np.flatnonzero(np.isin(self.ids, image_ids)))

    def rows(self, chosen: slice | NDArray[Any]) -> Self:
        windows = None if self.windows is None else self.windows[chosen]
        return type(self)(self.ids[chosen], self.digests[chosen], self.vectors[chosen], windows)


def save(path: Path, held: HeldRange) -> None:
    """It is not synced to the disk, because the checksums tell what a crash has lost."""
    arrays = [np.ascontiguousarray(array).reshape(-1).view(np.uint8) for array in _arrays(held)]
    shape = *held.vectors.shape, 0 if held.windows is None else len(held.windows)
    unfinished = path.with_suffix(f".{secrets.token_hex(8)}.unfinished")
    try:
        with unfinished.open("xb") as file:
            file.write(_HEADER.pack(_MAGIC, *shape, *(xxh3_64_intdigest(array.data) for array in arrays)))
            file.writelines(array.data for array in arrays)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def load(path: Path, with_windows: bool = True) -> HeldRange | None:
    """None if the file is missing or damaged."""
    if not (parts := _checked_parts(path, 4 if with_windows else 3)):
        return None
    ids, digests = parts[0].view(np.int64), parts[1].view(np.int64)
    windows = parts[3].view(WINDOWS) if with_windows and len(parts[3]) else None
    return HeldRange(ids, digests, parts[2].view(np.float32).reshape(len(ids), -1), windows)


def digests_in(path: Path) -> Ids | None:
    """As `load(path).digests`, without reading the vectors."""
    parts = _checked_parts(path, 2)
    return parts[1].view(np.int64) if parts else None


def _arrays(held: HeldRange) -> list[NDArray[Any]]:
    return [held.ids, held.digests, held.vectors, np.empty(0, WINDOWS) if held.windows is None else held.windows]


def _checked_parts(path: Path, wanted: int) -> list[NDArray[np.uint8]] | None:
    """The bytes of the file's first arrays."""
    try:
        content = _mapped(path)
        magic, count, width, windowed, *checksums = _HEADER.unpack_from(content.data)
    except (OSError, struct.error):
        return None
    sizes = [_HEADER.size, 8 * count, 8 * count, 4 * count * width, WINDOWS.itemsize * windowed]
    if magic != _MAGIC or sum(sizes) != len(content):
        return None
    parts = np.split(content, np.cumsum(sizes))[1 : wanted + 1]
    return parts if [xxh3_64_intdigest(part.data) for part in parts] == checksums[:wanted] else None


def _mapped(path: Path) -> NDArray[np.uint8]:
    """Before 3.13, Python's own mmap keeps a descriptor open for each file, and a search needs thousands of files."""
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        address = _libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, file.fileno(), 0)
    if address == ctypes.c_void_p(-1).value:
        raise OSError(ctypes.get_errno(), f"cannot map {path}")
    memory = _Mapping(address, size)
    weakref.finalize(memory, _libc.munmap, address, size).atexit = False  # another thread may read it until the end
    return np.asarray(memory)


class _Mapping:
    """Read-only memory, which lives as long as any array that is a view of it."""

    def __init__(self, address: int, size: int) -> None:
        self.__array_interface__ = {"version": 3, "shape": (size,), "typestr": "|u1", "data": (address, True)}

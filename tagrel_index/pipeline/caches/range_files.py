"""One range's vectors and windows, and the file that holds them. A file is replaced whole, and never changed."""

import ctypes
import mmap
import os
import secrets
import struct
import weakref
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from xxhash import xxh3_64_intdigest

from tagrel_index.scoring.windows import WINDOWS, Bytes, Windows
from tagrel_index.store.inputs.vectors import Ids, Vectors

# The magic; the numbers of images, of dimensions and of images with windows; a checksum for each of the four arrays.
_HEADER = struct.Struct("=8s3Q4Q")
_MAGIC = b"TAGRELR1"

_libc = ctypes.CDLL(None)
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


def load(path: Path) -> HeldRange | None:
    """None if the file is missing or damaged."""
    return _held(_mapped(path), with_windows=True)


def digests_in(path: Path) -> Ids | None:
    """As `load(path).digests`, without reading the vectors."""
    parts = _checked_parts(_mapped(path), 2)
    return parts[1].view(np.int64) if parts else None


class Mappings:
    """Files that stay mapped, because mapping one costs more than scoring it. Each read is still checked."""

    def __init__(self) -> None:
        self._kept: dict[Path, tuple[object, Bytes]] = {}

    def load(self, path: Path, with_windows: bool) -> HeldRange | None:
        version, kept = _version(path), self._kept.get(path)
        if kept is None or kept[0] != version:
            kept = version, _mapped(path)
        if held := _held(kept[1], with_windows):
            self._kept[path] = kept
        return held

    def let_go_of_removed(self) -> None:
        """A file that was removed or replaced stays on the disk for as long as it is mapped."""
        for path, (version, _) in self._kept.copy().items():
            if version is None or version != _version(path):
                self._kept.pop(path, None)


def _version(path: Path) -> tuple[int, int] | None:
    """No other file can get the inode of one that is mapped."""
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_ino, found.st_size


def _held(content: Bytes, with_windows: bool) -> HeldRange | None:
    if not (parts := _checked_parts(content, 4 if with_windows else 3)):
        return None
    ids, digests = parts[0].view(np.int64), parts[1].view(np.int64)
    windows = parts[3].view(WINDOWS) if with_windows and len(parts[3]) else None
    return HeldRange(ids, digests, parts[2].view(np.float32).reshape(len(ids), -1), windows)


def _arrays(held: HeldRange) -> list[NDArray[Any]]:
    return [held.ids, held.digests, held.vectors, np.empty(0, WINDOWS) if held.windows is None else held.windows]


def _checked_parts(content: Bytes, wanted: int) -> list[Bytes] | None:
    """The bytes of a file's first arrays."""
    if len(content) < _HEADER.size:
        return None
    magic, count, width, windowed, *checksums = _HEADER.unpack_from(content.data)
    ends = list(accumulate([_HEADER.size, 8 * count, 8 * count, 4 * count * width, WINDOWS.itemsize * windowed]))
    if magic != _MAGIC or ends[-1] != len(content):
        return None
    parts = [content[start:end] for start, end in pairwise(ends[: wanted + 1])]
    return parts if [xxh3_64_intdigest(part.data) for part in parts] == checksums[:wanted] else None


def _mapped(path: Path) -> Bytes:
    """Empty if the file cannot be read.

    Before 3.13, Python's own mmap keeps a descriptor open for each file, and a search needs thousands of files.
    """
    with suppress(OSError), path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        address = _libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, file.fileno(), 0)
        if address != ctypes.c_void_p(-1).value:
            memory = _Mapping(address, size)
            # Another thread may read it until the process ends.
            weakref.finalize(memory, _libc.munmap, address, size).atexit = False
            return np.asarray(memory)
    return np.empty(0, np.uint8)


class _Mapping:
    """Read-only memory, which lives as long as any array that is a view of it."""

    def __init__(self, address: int, size: int) -> None:
        self.__array_interface__ = {"version": 3, "shape": (size,), "typestr": "|u1", "data": (address, True)}

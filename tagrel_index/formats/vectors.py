"""Feature vectors that a user brings: .npz, .npy with a key list, or a folder with feature.bin."""

import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from tagrel_index.errors import InputError
from tagrel_index.formats.options import ReadOptions
from tagrel_index.formats.tables import cells
from tagrel_index.formats.text import open_lines
from tagrel_index.limits import MAX_VECTOR_WIDTH

_CHUNK_BYTES = 1 << 22
_MAX_TRANSPOSED_BYTES = 1 << 30


def read_vectors(
    path: Path,
    keys: Path | None = None,
    on_bad_row: Callable[[InputError], None] | None = None,
    width: int | None = None,
) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """Each key with its vector, read a few megabytes at a time. `width` is the collection's, if it has one yet."""
    options, seen = ReadOptions(on_bad_row=on_bad_row), set()
    try:
        with ExitStack() as stack:
            names, array = _open(path, keys, stack)
            if len(array.shape) != 2 or array.dtype.kind not in "fiub":
                raise ValueError(f"expected one row of numbers per image, not {array.dtype} of shape {array.shape}")
            if not 1 <= array.shape[1] <= MAX_VECTOR_WIDTH:
                raise ValueError(f"the vectors have {array.shape[1]:,} numbers; 1 to {MAX_VECTOR_WIDTH:,} are allowed")
            if len(names) != array.shape[0]:
                raise ValueError(f"there are {len(names):,} keys for {array.shape[0]:,} vectors")
            for number, (name, row) in enumerate(zip(names, array.rows(), strict=True), 1):
                try:
                    key = cells.image(name)
                    if key in seen:
                        raise ValueError("the key is there twice")
                    seen.add(key)
                    yield key, _checked(row, width)
                except ValueError as error:
                    options.refuse(f"{path}, row {number}, key {cells.shown(name)}", error)
    except OSError as error:
        raise InputError(f"{error.filename or path}: cannot read it: {error.strerror or error}") from error
    except (ValueError, EOFError, RuntimeError, SyntaxError, TokenError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: {error}") from error


@dataclass
class _Array:
    """An array still on disk. numpy would load a member of an .npz whole."""

    stream: IO[bytes]
    shape: tuple[int, ...]
    transposed: bool
    dtype: np.dtype[Any]

    @classmethod
    def of(cls, stream: IO[bytes]) -> "_Array":
        first = npy.read_magic(stream) == (1, 0)
        array = cls(stream, *(npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(stream))
        if array.dtype.hasobject:
            raise ValueError(
                "it holds pickled Python objects, which are never loaded; "
                "save the keys as np.array(keys, dtype=str), and vectors of one width as float32"
            )
        return array

    def rows(self) -> Iterator[NDArray[Any]]:
        count, width = self.shape[0], int(np.prod(self.shape[1:]))
        row_bytes = max(1, width * self.dtype.itemsize)
        step = max(1, count if self.transposed else _CHUNK_BYTES // row_bytes)
        if step * row_bytes > _MAX_TRANSPOSED_BYTES:
            raise ValueError("the array is too large to read by columns; save np.ascontiguousarray(vectors)")
        for start in range(0, count, step):
            size = min(step, count - start) * row_bytes
            data = self.stream.read(size)
            if len(data) < size:
                raise ValueError(f"the file is cut short: it should hold {count:,} rows")
            yield from np.frombuffer(data, self.dtype).reshape((-1, width), order="F" if self.transposed else "C")


def _open(path: Path, keys: Path | None, stack: ExitStack) -> tuple[list[str], _Array]:
    if path.is_dir() or path.suffix == ".bin":
        return _open_features(path / "feature.bin" if path.is_dir() else path, keys, stack)
    stream = stack.enter_context(path.open("rb"))
    if stream.peek(6).startswith(npy.MAGIC_PREFIX):
        if keys is None:
            raise ValueError("an .npy file holds no keys; give --keys FILE, with one key a line")
        return _key_list(keys), _Array.of(stream)
    if not stream.peek(2).startswith(b"PK"):
        raise ValueError("not an .npz file, an .npy file or a folder with feature.bin")
    archive = stack.enter_context(zipfile.ZipFile(stream))
    members = [name.removesuffix(".npy") for name in archive.namelist()]

    def member(name: str) -> _Array:
        if f"{name}.npy" not in archive.namelist():
            raise ValueError(f"no array named '{name}' among {members}; write np.savez(file, keys=..., vectors=...)")
        return _Array.of(stack.enter_context(archive.open(f"{name}.npy")))

    return _key_list(keys) if keys else _key_array(member("keys")), member("vectors")


def _open_features(path: Path, keys: Path | None, stack: ExitStack) -> tuple[list[str], _Array]:
    stream = stack.enter_context(path.open("rb"))
    shape = " ".join(_key_list(path.with_name("shape.txt"))).split()
    if len(shape) != 2 or not all(side.isdecimal() for side in shape):
        raise ValueError("shape.txt should hold two numbers: the images, and the width of a vector")
    count, width = map(int, shape)
    if path.stat().st_size != 4 * count * width:
        raise ValueError(f"{count} x {width} float32 take {4 * count * width:,} bytes, not {path.stat().st_size:,}")
    names = _key_list(keys or path.with_name("id.txt"))
    if len(names) != count:  # the authors' tools put all the ids on one line
        names = " ".join(names).split()
    return names, _Array(stream, (count, width), False, np.dtype("<f4"))


def _key_array(array: _Array) -> list[str]:
    if not array.shape or np.prod(array.shape[1:]) != 1 or array.dtype.kind not in "USiu":
        raise ValueError(f"the keys should be a list of texts, not {array.dtype} of shape {array.shape}")
    return [row[0].decode() if array.dtype.kind == "S" else str(row[0]) for row in array.rows()]


def _key_list(path: Path) -> list[str]:
    if path.suffix == ".npy":
        with path.open("rb") as stream:
            return _key_array(_Array.of(stream))
    with open_lines(str(path), limit=1 << 28) as lines:  # id.txt is one long line
        return [line.strip() for line in lines if line.strip()]


def _checked(row: NDArray[Any], width: int | None) -> NDArray[np.float32]:
    if width not in (None, len(row)):
        raise ValueError(f"the vector has {len(row)} numbers, and the collection's have {width}")
    with np.errstate(over="ignore"):
        vector = row.astype(np.float32)
    if not np.isfinite(vector).all():
        raise ValueError("the vector holds NaN or infinity")
    return vector

"""Working out a matrix together with the other workers of a home, which would each need all of it."""

import hashlib
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from tagrel_index.arrays import Ints

ROWS_IN_A_PIECE = 500
PATIENCE = 10  # seconds to wait for another worker's piece, since that worker may be frozen


def shared_rows(folder: Path, inputs: bytes, count: int, compute: Callable[[slice], Ints]) -> Ints:
    """`compute` for `count` rows, which depend only on `inputs`. Each piece is left in the folder for the others."""
    if count <= ROWS_IN_A_PIECE:
        return compute(slice(count))
    folder.mkdir(parents=True, exist_ok=True)
    digest = hashlib.sha256(inputs).hexdigest()
    slices = [slice(start, start + ROWS_IN_A_PIECE) for start in range(0, count, ROWS_IN_A_PIECE)]
    pieces: dict[int, Ints] = {}
    # The first round passes over the pieces that another worker is busy with, and the second waits for them.
    for timeout in (0, PATIENCE):
        for number, rows in enumerate(slices):
            if number not in pieces:
                path = folder / f"{number}.npz"
                with suppress(Timeout), FileLock(path.with_suffix(".lock"), timeout):
                    if (piece := _read(path, digest)) is None:
                        piece = compute(rows)
                        np.savez(path, digest=digest, rows=piece)
                    pieces[number] = piece
    return np.concatenate([pieces[number] if number in pieces else compute(rows) for number, rows in enumerate(slices)])


def _read(path: Path, digest: str) -> Ints | None:
    """None if the file is absent, damaged or for other inputs."""
    try:
        with path.open("rb") as file, np.load(file) as stored:
            return stored["rows"] if stored["digest"] == digest else None
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        return None

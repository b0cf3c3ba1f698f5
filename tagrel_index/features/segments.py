"""Choosing a picture's windows among its patches.

Most follow the picture's own things. Neighbouring patches that look alike are merged, by Ward's method, until one
segment is left, and the windows are the last segments of that tree and their unions. So a plain sky takes one window,
and a cup on a table gets its own. A coarse grid stands beside them, for what is no one thing.
"""

import numpy as np

from tagrel_index.arrays import Floats, Mask
from tagrel_index.scoring.windows import COUNT, EDGE, Bytes

GRID_CELLS = 9
_IN_THE_TREE = COUNT - GRID_CELLS  # with its root, which is the whole picture


def choose_windows(tokens: Floats) -> Mask:
    """(COUNT, rows, columns): the patches of each window, from a vector (rows, columns, d) for each patch."""
    tree = _segments(tokens)
    return np.concatenate([tree[:1], _grid(*tokens.shape[:2]), tree[1:]])


def _segments(tokens: Floats) -> Mask:
    """The whole picture, and then the two halves of each merge, from the last merge backwards."""
    from tagrel_index.features.ward import ward_merges  # numba is slow to import, and other features do without

    rows, columns = tokens.shape[:2]
    patches = rows * columns
    touching = np.kron(*(np.abs(np.subtract.outer(range(side), range(side))) <= 1 for side in (rows, columns)))
    merges = ward_merges(tokens.reshape(patches, -1), touching)
    members = np.eye(2 * patches - 1, patches, dtype=bool)
    for node, (one, other) in enumerate(merges.tolist(), patches):
        members[node] = members[one] | members[other]
    chosen = np.append(len(members) - 1, merges[::-1])[:_IN_THE_TREE]
    segments: Mask = members[chosen].reshape(-1, rows, columns)
    return segments


def _grid(rows: int, columns: int) -> Mask:
    """Three by three cells, or a single file of nine along a long picture."""
    down = 1 if columns > 3 * rows else GRID_CELLS if rows > 3 * columns else 3
    across = GRID_CELLS // down
    cells = (np.arange(rows) * down // rows)[:, None] * across + np.arange(columns) * across // columns
    grid: Mask = cells == np.arange(GRID_CELLS)[:, None, None]
    return grid


def boxes_around(windows: Mask) -> Bytes:
    """(windows, 4): the stored box of each."""

    def extent(across: int) -> Floats:
        covered = np.asarray(windows.any(axis=across))
        length = covered.shape[1]
        shares: Floats = np.array([covered.argmax(axis=1), length - covered[:, ::-1].argmax(axis=1)]) / length
        return shares

    (left, right), (top, bottom) = extent(across=1) * EDGE, extent(across=2) * EDGE
    return np.column_stack([np.floor(left), np.floor(top), np.ceil(right), np.ceil(bottom)]).astype(np.uint8)

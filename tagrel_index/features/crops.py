"""Finding the pictures that a crop was cut from, and the place.

Features say what a crop is of. They cannot tell one sheet of a sketchbook from the next, so this compares pixels. The
crop is reduced to a grid of mean colours, which a summed-area table gives for any box of a picture at the same small
cost. A coarse grid is tried all over each picture, and finer ones are then moved into place in the likeliest.

A misfit is the mean squared difference of two grids, as a multiple of what re-encoding and a slight slip explain.
"""

import io
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numba import njit
from PIL import Image
from scipy.ndimage import maximum_filter, minimum_filter

from tagrel_index.arrays import Floats
from tagrel_index.boxes import Box

_COARSE, _MIDDLE, _FINE = 4, 8, 24  # cells along each side of the crop
_SLIPS = {_COARSE: 0.12, _MIDDLE: 0.08, _FINE: 0.04}
"""A box that is slightly off moves a cell's mean by this share of the range of the cells around it."""
_NOISE = 1.5  # levels out of 255, by which re-encoding moves a cell's mean
_MOST_MISFIT = 3.0
_HOPELESS_MISFIT = 12.0  # from which a finer grid is not tried

_COARSE_SIDE = 48  # pixels, at which a preview is decoded for the first look
_ZOOMS = 1.12 ** np.arange(17)  # the crop may be the whole picture, or down to a sixth of its width and height
_LOOKED_AT_CLOSELY, _STARTS_IN_EACH = 50, 4
_MOST_MOVES = 40
_MOVES = np.array([(1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 0, -1), (0, 1, -1), (1, 1, -1)])  # right, down and wider
_MOVES = np.concatenate([_MOVES, -_MOVES])

_Placing = tuple[float, float, float, float]  # a misfit, and its box's left, top and width in the picture's pixels


class Source(NamedTuple):
    misfit: float
    key: str
    box: Box


class _Grid(NamedTuple):
    colours: Floats
    weights: Floats
    shape: float  # the crop's height over its width


def find_sources(crop: Image.Image, previews: Mapping[str, bytes | memoryview]) -> list[Source]:
    """Those of the previews that hold the crop, at any scale and in its own colours. The best fit comes first."""
    coarse, middle, fine = (_grid(crop, cells) for cells in (_COARSE, _MIDDLE, _FINE))
    first_look = {key: sorted(_scan(_table(preview, _COARSE_SIDE), coarse)) for key, preview in previews.items()}
    sources = []
    for key in sorted(filter(first_look.get, first_look), key=first_look.__getitem__)[:_LOOKED_AT_CLOSELY]:
        table = _table(previews[key])
        down, across = table.shape[0] - 1, table.shape[1] - 1
        misfit, left, top, width = min(
            _settle(table, middle, left * across, top * down, width * across)
            for _, left, top, width in first_look[key][:_STARTS_IN_EACH]
        )
        if misfit < _HOPELESS_MISFIT:
            misfit, left, top, width = _settle(table, fine, left, top, width)
        if misfit < _MOST_MISFIT:
            edges = np.divide([left, top, left + width, top + width * fine.shape], [across, down] * 2)
            sources.append(Source(misfit, key, Box(*edges.clip(0, 1).round(4).tolist())))
    return sorted(sources)


def _grid(crop: Image.Image, cells: int) -> _Grid:
    colours = _means(_summed(np.array(crop)), 0.0, 0.0, crop.width / cells, crop.height / cells, cells, cells)
    around = maximum_filter(colours, (3, 3, 1)) - minimum_filter(colours, (3, 3, 1))
    return _Grid(colours, 1 / (_NOISE**2 + (_SLIPS[cells] * around) ** 2) / colours.size, crop.height / crop.width)


def _table(preview: bytes | memoryview, longer_side: int | None = None) -> Floats:
    picture = Image.open(io.BytesIO(preview))
    if longer_side:
        scale = longer_side / max(picture.size)
        picture.draft("RGB", (max(1, int(scale * picture.width)), max(1, int(scale * picture.height))))
    return _summed(np.array(picture.convert("RGB")))


@njit(cache=True, nogil=True)
def _summed(pixels: Floats) -> Floats:
    """At [y, x], the sum of the pixels above and to the left of that corner."""
    height, width, _ = pixels.shape
    table = np.zeros((height + 1, width + 1, 3))
    for y in range(height):
        for x in range(width):
            for c in range(3):
                table[y + 1, x + 1, c] = pixels[y, x, c] + table[y, x + 1, c] - table[y, x, c] + table[y + 1, x, c]
    return table


@njit(cache=True, nogil=True, fastmath=True)
def _means(table: Floats, left: float, top: float, width: float, height: float, columns: int, rows: int) -> Floats:
    """The mean colours (rows, columns, 3) of cells of this width and height, which need not be whole pixels."""
    sums = np.empty((rows + 1, columns + 1, 3))
    for row in range(rows + 1):
        y = min(int(top + row * height), table.shape[0] - 2)
        down = top + row * height - y
        for column in range(columns + 1):
            x = min(int(left + column * width), table.shape[1] - 2)
            across = left + column * width - x
            for c in range(3):
                upper = table[y, x, c] * (1 - across) + table[y, x + 1, c] * across
                lower = table[y + 1, x, c] * (1 - across) + table[y + 1, x + 1, c] * across
                sums[row, column, c] = (upper * (1 - down) + lower * down) / (width * height)
    means = np.empty((rows, columns, 3))
    for y in range(rows):
        for x in range(columns):
            for c in range(3):
                means[y, x, c] = sums[y + 1, x + 1, c] - sums[y + 1, x, c] - sums[y, x + 1, c] + sums[y, x, c]
    return means


@njit(cache=True, nogil=True, fastmath=True)
def _scan(table: Floats, grid: _Grid) -> list[_Placing]:
    """The best placing at each zoom, in steps of half a cell. Here the box is in fractions of the picture."""
    down, across, halves = table.shape[0] - 1, table.shape[1] - 1, 2 * _COARSE
    colours, weights, found = grid.colours, grid.weights, []
    for zoom in _ZOOMS:
        width = min(across, down / grid.shape) / zoom
        if min(width, width * grid.shape) < _COARSE:  # a cell would have less than a pixel
            break
        columns, rows = round(halves * across / width), round(halves * down / width / grid.shape)
        means = _means(table, 0.0, 0.0, across / columns, down / rows, columns, rows)
        best = (_HOPELESS_MISFIT, 0.0, 0.0, 0.0)
        for top in range(rows - halves + 1):
            for left in range(columns - halves + 1):
                misfit = 0.0
                for cell in range(_COARSE**2):
                    row, column = cell // _COARSE, cell % _COARSE
                    y, x = top + 2 * row, left + 2 * column
                    for c in range(3):
                        mean = (means[y, x, c] + means[y, x + 1, c] + means[y + 1, x, c] + means[y + 1, x + 1, c]) / 4
                        misfit += weights[row, column, c] * (mean - colours[row, column, c]) ** 2
                    if misfit >= best[0]:
                        break
                else:
                    best = (misfit, left / columns, top / rows, halves / columns)
        if best[0] < _HOPELESS_MISFIT:
            found.append(best)
    return found


@njit(cache=True, nogil=True)
def _settle(table: Floats, grid: _Grid, left: float, top: float, width: float) -> _Placing:
    """Move and resize a box for as long as it fits better, in steps from half a cell down to a sixteenth."""
    down, across, cells = table.shape[0] - 1, table.shape[1] - 1, len(grid.colours)
    best, step = (np.inf, left, top, width), 1 / 2
    for _ in range(_MOST_MOVES):
        before = best
        _, left, top, width = best
        pixels = step * width / cells
        for right, lower, wider in _MOVES:
            w = min(width + wider * pixels, across, down / grid.shape)
            x = max(min(left + right * pixels, across - w), 0.0)
            y = max(min(top + lower * pixels * grid.shape, down - w * grid.shape), 0.0)
            means = _means(table, x, y, w / cells, w * grid.shape / cells, cells, cells)
            misfit = (grid.weights * (means - grid.colours) ** 2).sum()
            if misfit < best[0]:
                best = (misfit, x, y, w)
        if best == before:
            step /= 2
            if step < 1 / 16:
                break
    return best

"""Telling whether two pictures are copies: the same one, resized, re-encoded, turned, mirrored or slightly cropped.

Features cannot tell a copy from another product in the same pose, so this compares pixels. A fingerprint of a few
colours picks the likeliest originals. Each is then laid over the picture, and must agree with it in every part.
"""

from copy import copy
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import uniform_filter

from tagrel_index.arrays import Floats, Ints

Fingerprints = NDArray[np.uint8]

CELLS = 6
FINGERPRINT_BYTES = CELLS * CELLS * 3
_INNER = 0.72
"""The share of each side that a fingerprint covers. A slight crop leaves that part whole."""
_CROPS = np.array(
    [
        (scale, scale, down, across)
        for scale, down, across in product((0.84, 0.92, 1, 1.09, 1.19), *[(-0.04, 0, 0.04)] * 2)
    ]
    + [(*scales, 0, 0) for other in (0.88, 1.14) for scales in ((1, other), (other, 1))]
)
"""Ways to lay one picture over another: a scale for its height and its width, and a shift down and across."""
_WIDEST_SCALE = 1.35
_HELD_SIDE, _COMPARED_SIDE, _COARSE_SIDE = 96, 48, 24
_NEAR = 40  # fingerprints that are tried with every crop
_FARTHEST_FINGERPRINT = 0.25  # of the picture's own contrast
_ALIGNMENT_STEPS = 6
_NOISE = 4  # levels out of 255, by which re-encoding moves a smooth part
_EDGE_NOISE = 0.25  # pixels, by which resizing and re-encoding move an edge
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_COLOUR_PATCH = 7  # pixels
_BLANK_RANGE = 3 * _NOISE  # levels; a picture that spans fewer would agree with any plain one of its colour
_MOST_DISAGREEMENT = 1.25
"""Chosen on a shop's catalogue, where 98% of planted copies stay under it, and the likest products reach 1.6."""


class Turn(NamedTuple):
    """One of the eight ways to turn or mirror a picture: a swap of its axes, and then a direction for each."""

    swaps: bool
    down: int
    across: int

    def of(self, channels: NDArray[Any]) -> NDArray[Any]:
        return (channels.swapaxes(-1, -2) if self.swaps else channels)[..., :: self.down, :: self.across]


_TURNS = [Turn(*way) for way in product((False, True), (1, -1), (1, -1))]
_TURNED = np.array([turn.of(np.arange(FINGERPRINT_BYTES).reshape(3, CELLS, CELLS)).ravel() for turn in _TURNS])
"""`fingerprint[_TURNED]` holds the fingerprint of its picture after each turn."""
_TURNS_TRIED = 2  # a picture that is nearly symmetrical fits its copy's fingerprint in more ways than one


class Picture:
    """A small form of an RGB image, which can be sampled at any scale and shift."""

    def __init__(self, image: Image.Image) -> None:
        self.shape = image.height, image.width
        small = image.resize((min(image.width, _HELD_SIDE), min(image.height, _HELD_SIDE)), Image.Resampling.BILINEAR)
        self.channels = _channels(small)
        self._coarse = _channels(small.resize((_COARSE_SIDE, _COARSE_SIDE), Image.Resampling.BOX))
        self.blank = bool(np.ptp(self._coarse, axis=(1, 2)).max() < _BLANK_RANGE)

    def turned(self, turn: Turn) -> Self:
        turned = copy(self)
        turned.shape = (self.shape[1], self.shape[0]) if turn.swaps else self.shape
        turned.channels, turned._coarse = np.ascontiguousarray(turn.of(self.channels)), turn.of(self._coarse)
        return turned

    def fingerprints(self, crops: Floats) -> Floats:
        cells = _places(CELLS) * _INNER
        rows, columns = (cells * crops[:, axis, None] + crops[:, axis + 2, None] for axis in (0, 1))
        blur = _INNER / CELLS / 2
        return _sampled(self._coarse, rows, columns, (blur, blur)).reshape(len(crops), -1)

    def fingerprint(self) -> Fingerprints:
        return np.asarray(self.fingerprints(np.array([[1.0, 1, 0, 0]]))[0].round(), np.uint8)


def _channels(image: Image.Image) -> Floats:
    return np.ascontiguousarray(np.asarray(image, np.float32).transpose(2, 0, 1))


def _sampled(channels: Floats, rows: Floats, columns: Floats, blur: tuple[float, float]) -> Floats:
    """Shape (..., 3, rows, columns). Places and blurs are shares of a side, and places count from the middle."""
    down = _weights(rows, blur[0], channels.shape[1])[..., None, :, :]
    across = _weights(columns, blur[1], channels.shape[2])[..., None, :, :]
    return np.asarray(down @ channels @ across.swapaxes(-1, -2))


def _places(count: int) -> Floats:
    return (np.arange(count) + 0.5) / count - 0.5


def _weights(places: Floats, blur: float, pixels: int) -> Floats:
    distances = ((places[..., None] - _places(pixels)) / blur).astype(np.float32)
    weights = np.exp(-0.5 * (distances**2).clip(max=60))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


class Nearest:
    """Keeps, for each of some fingerprints, the nearest of all that it is shown, however they are turned."""

    def __init__(self, fingerprints: Fingerprints) -> None:
        self._own = fingerprints.astype(np.float32) - 128
        self._distances = np.full((len(fingerprints), _NEAR), np.inf, np.float32)
        self._ids = np.full((len(fingerprints), _NEAR), -1, np.int64)
        self._fingerprints = np.zeros((len(fingerprints), _NEAR, FINGERPRINT_BYTES), np.uint8)

    def show(self, ids: Ints, fingerprints: Fingerprints, among: NDArray[np.bool_] | bool = True) -> None:
        """`among` (own, shown) says which of them each row is shown."""
        others = fingerprints.astype(np.float32) - 128
        products = self._own @ others.T
        for order in _TURNED[1:]:
            np.maximum(products, self._own[:, order] @ others.T, out=products)
        distances = np.where(among, (others**2).sum(axis=1) / 2 - products, np.inf)
        for row in np.flatnonzero(distances.min(axis=1, initial=np.inf) < self._distances[:, -1]):
            nearer = np.flatnonzero(distances[row] < self._distances[row, -1])
            if len(nearer) > _NEAR:
                nearer = nearer[np.argpartition(distances[row, nearer], _NEAR)[:_NEAR]]
            joined = np.concatenate([self._distances[row], distances[row, nearer]])
            kept = np.argsort(joined, kind="stable")[:_NEAR]
            self._distances[row] = joined[kept]
            self._ids[row] = np.concatenate([self._ids[row], ids[nearer]])[kept]
            self._fingerprints[row] = np.concatenate([self._fingerprints[row], fingerprints[nearer]])[kept]

    def suspects(self, row: int, picture: Picture) -> dict[int, list[tuple[Turn, Floats]]]:
        """The images that this row's picture may be a copy of, likeliest first, with the turns and crops that fit."""
        own, others = picture.fingerprints(_CROPS), self._fingerprints[row][:, _TURNED].astype(np.float32)
        squares = (others**2).sum(axis=2)[..., None] - 2 * others @ own.T + (own**2).sum(axis=1)  # other, turn, crop
        distances = np.sqrt(squares.min(axis=2).clip(min=0) / FINGERPRINT_BYTES)
        contrast = np.sqrt(self._own[row].reshape(3, -1).var(axis=1).mean())
        close = (distances < _FARTHEST_FINGERPRINT * contrast + _NOISE / 2) & (self._ids[row, :, None] >= 0)
        turns = np.argsort(distances, axis=1, kind="stable")[:, :_TURNS_TRIED]
        return {
            int(self._ids[row, place]): [
                (_TURNS[turn], _CROPS[squares[place, turn].argmin()]) for turn in turns[place] if close[place, turn]
            ]
            for place in np.argsort(distances.min(axis=1), kind="stable")
            if close[place].any()
        }


def are_copies(picture: Picture, other: Picture, crop: Floats) -> bool:
    """Each is laid over the other, so the answer hardly depends on which of them came first."""
    undone = np.r_[1 / crop[:2], -crop[2:] / crop[:2]]
    return any(_disagreement(*way) < _MOST_DISAGREEMENT for way in ((picture, other, crop), (other, picture, undone)))


def _disagreement(picture: Picture, other: Picture, crop: Floats) -> float:
    """How far the two differ where they differ most, as a multiple of what copying explains.

    `crop` is a first guess at where the other's pixels lie in the picture, and Gauss-Newton steps refine it.
    """
    height, width = (max(min(*sides, _COMPARED_SIDE), 4) for sides in zip(picture.shape, other.shape, strict=True))
    rows, columns = _places(height), _places(width)
    target = _sampled(other.channels, rows, columns, (1 / height, 1 / width))
    down, across = np.gradient(target, axis=(1, 2))
    slopes = np.stack([down * height * rows[:, None], across * width * columns, down * height, across * width])
    slopes = slopes.astype(np.float32)
    for _ in range(_ALIGNMENT_STEPS):
        laid_rows, laid_columns = rows * crop[0] + crop[2], columns * crop[1] + crop[3]
        difference = target - _sampled(picture.channels, laid_rows, laid_columns, (crop[0] / height, crop[1] / width))
        # Near an edge, one of the two is blurred with pixels that the other lacks.
        shared = np.outer(_inside(rows, laid_rows), _inside(columns, laid_columns))
        moving = (slopes * shared).reshape(4, -1)
        step = np.linalg.solve(moving @ moving.T + np.eye(4) * shared.size, moving @ difference.ravel())
        crop = crop + step * np.tile(crop[:2], 2)
        if np.abs(np.log(crop[:2].clip(min=1e-3))).max() > np.log(_WIDEST_SCALE) or shared.mean() < 0.2:
            return np.inf
        if np.abs(step).max() < 1e-3:
            break
    brightness = np.tensordot(_LUMA, difference, 1) * shared
    # JPEG keeps colour at half the resolution or less, so only broad differences of colour count.
    colour = uniform_filter(difference * shared - brightness, (1, _COLOUR_PATCH, _COLOUR_PATCH))
    found = uniform_filter(brightness**2, 3) + (colour**2).mean(axis=0)
    explained = _NOISE**2 + _EDGE_NOISE**2 * uniform_filter((down**2 + across**2).mean(axis=0), 3)
    return float(np.sqrt((found / explained).max()))


def _inside(places: Floats, laid: Floats) -> NDArray[np.bool_]:
    return np.asarray(np.maximum(np.abs(places), np.abs(laid)) <= 0.5 - 1.4 / len(places))

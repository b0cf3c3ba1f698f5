"""Ruling out, from their sketches alone, the images that a few linear models leave under their floors.

A sketch gives an estimate of a model's log-odds. An image is ruled out only when its estimate stays under the floor by
a wide margin, for every model. The margin is measured for each model, on vectors whose true scores are known.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import logit

from tagrel_index.arrays import Floats, Mask
from tagrel_index.scoring.model import TagModel
from tagrel_index.scoring.sketches import Frame, Rounded, by_levels, by_signs, sketch

DEVIATIONS = 6.5
"""An estimate's error is a sum of many rounding errors. A normal one passes so many deviations 4 times in 10^11."""
TIMES_THE_WORST_SEEN = 1.5
"""For vectors whose errors are far from normal, such as sparse ones."""
FLOAT32_ROUNDING = 1e-3
"""In log-odds: how far exact scoring may itself be off."""


def can_screen(model: TagModel) -> bool:
    """Whether its log-odds are a linear function of the vector. Those of a lookup table or of Platt fusion are not.

    Nor does a sketch of the whole picture bound what a window may add.
    """
    first, *others = model.parts
    return not others and first.values.ndim == 1 and first.share is None and not model.has_windows


class Screen:
    """`known` (n, d) are some of the collection's vectors, among them the models' own positive examples."""

    def __init__(self, models: Sequence[TagModel], floors: Sequence[float], frame: Frame, known: Floats) -> None:
        weights = np.array([model.probability.slope * model.parts[0].values for model in models], np.float32).T
        self._at_centre = frame.centre @ weights
        self._weights = frame.spread[:, None] * weights
        self._needed = logit(np.array(floors)) - [_highest_bias(model) for model in models] - FLOAT32_ROUNDING
        known = known[known.any(axis=1)]
        sketches, exact = sketch(known, frame), known @ weights
        signs = by_signs(sketches.planes[:, 0], sketches.sign_size, sketches.step, sketches.length)
        levels = by_levels(sketches.planes, sketches.step, sketches.length)
        self._margins = {rounded.bits: self._margin(rounded, exact) for rounded in (signs, levels)}

    def may_reach_a_floor(self, rounded: Rounded) -> Mask:
        highest = self._estimate(rounded) + self._margins[rounded.bits] * _error_size(rounded)
        return np.asarray((highest >= self._needed).any(axis=1))

    def _estimate(self, rounded: Rounded) -> Floats:
        products: Floats = rounded.length[:, None] * (rounded.numbers @ self._weights + self._at_centre)
        return products

    def _margin(self, rounded: Rounded, exact: Floats) -> Floats:
        """For each model, in units of an image's `_error_size`."""
        errors = (exact - self._estimate(rounded)) / _error_size(rounded)
        if_independent = np.linalg.norm(self._weights, axis=0)
        deviation = np.maximum(np.sqrt((errors**2).sum(axis=0) / max(len(errors), 1)), if_independent)
        worst = np.abs(errors).max(axis=0, initial=0)
        return np.asarray(np.maximum(DEVIATIONS * deviation, TIMES_THE_WORST_SEEN * worst))


def _error_size(rounded: Rounded) -> Floats:
    return (rounded.length * rounded.error)[:, None]


def _highest_bias(model: TagModel) -> float:
    """The constant of the model's log-odds, for an image whose own text speaks for the tag as much as a text can."""
    slope, intercept = model.probability
    return intercept + max(slope * (model.parts[0].bias + shift) for shift in (0, *model.profile.text_shifts))

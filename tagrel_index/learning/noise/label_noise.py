"""A model of how true tags come to be written. It gives the probability that a tag is true, with no ground truth.

An image with the held-out score s shows the tag with the chance p = logistic(slope * (s - boundary)). If the image
shows it, the owner writes the tag with one chance, called the rate. If not, the owner writes it by mistake with a far
lower chance, called the slips. Only the written tags can be observed. But among the best-scoring images the share that
carries the tag levels off at the rate, and among the worst it levels off at the slips, so all four numbers can be
estimated. Each takes the values of a grid, and Bayes' rule weighs every combination.

Selective owners write a tag more often the more prominent its subject is. Their rate does not level off, but goes on
rising with the score. How fast it rises is measured among the best-scoring images, which nearly all show the tag.
"""

from typing import Any

import numpy as np
from scipy.special import ndtri

from tagrel_index.arrays import Floats, Mask
from tagrel_index.evidence.tagging import Tagging
from tagrel_index.learning.scorers.calibration import Calibration, auc, fit_sigmoid, platt
from tagrel_index.scoring.model import logistic

RATES = np.linspace(-4.5, 4.5, 19, dtype=np.float32)
"""The log-odds that a true tag is written, for an image that scores as the tag's average example does."""
SLIPS = np.linspace(0.04, 0.64, 7, dtype=np.float32) ** 2
"""The chance that an image without the subject gets the tag, as a multiple of the share of images that carry it."""

_SLOPES = np.geomspace(1, 16, 10, dtype=np.float32)
_BOUNDARIES, _BINS = 48, 32


def from_evidence(scores: Floats, written: Mask, weights: Floats, tagging: Tagging) -> Calibration:
    """Calibrate a visual tag on its held-out scores, given how the collection was tagged."""
    mean = float(np.average(scores, weights=weights))
    spread = float(np.sqrt(np.average((scores - mean) ** 2, weights=weights))) or 1.0
    standard = (scores - mean) / spread
    noise = LabelNoise(standard, written, weights, selectivity_of(standard, written, weights, tagging))
    truth, rate, slips = noise.believed(tagging)
    probability = fit_sigmoid(noise.scores * spread + mean, truth, noise.images)
    # Selective owners tag what is prominent, which the score already reflects. So their tag adds nothing to the odds.
    vouching = 0.0 if tagging.selective else float(np.log(max(rate / slips, 1)))
    return Calibration(probability, platt(scores, written, weights), auc(scores, written), vouching=vouching)


def measured_selectivity(scores: Floats, written: Mask, weights: Floats) -> tuple[float, float]:
    """The slope of the log-odds of being written, above the median example's score, and that slope's precision."""
    best = scores >= np.median(scores[written])
    scores, weights = scores[best], weights[best]
    fit = fit_sigmoid(scores, written[best] * 1.0, weights)
    information = weights * fit(scores) * (1 - fit(scores))
    centred = scores - information @ scores / (information.sum() or 1)
    return fit.slope, float(information @ centred**2)


def selectivity_of(scores: Floats, written: Mask, weights: Floats, tagging: Tagging) -> float:
    """One tag's selectivity: the collection's mean, moved towards the tag's own as far as that is precisely measured.

    The result is at most half of the slope with which the tag's evidence rises with the score. For a weak tag, such as
    a place name, part of that rise comes from the best images being true more often. If all of it were put down to
    prominence, the tag would seem to be true of every image.
    """
    if not tagging.selective:
        return 0.0
    own, precision = measured_selectivity(scores, written, weights)
    say = precision * tagging.selectivity_variance
    return min((tagging.selectivity + say * own) / (1 + say), platt(scores, written, weights).slope / 2)


def _robust_deviation(scores: Floats) -> Any:
    """The median absolute deviation, scaled to estimate a standard deviation. scipy.stats has it, but loads slowly."""
    return np.median(np.abs(scores - np.median(scores))) / float(ndtri(0.75))


def _unlikeliness(scores: Floats, written: Mask, boundaries: Floats) -> Floats:
    """Minus the log-prior of each curve (slopes, boundaries), from the gap between the examples and the rest.

    If the examples and the rest were two normal classes, the slope would be the distance between them over their
    variance, and the boundary would lie near their middle. The prior favours such curves. Without it, one wrong tag on
    a low-scoring image could be explained by a flatter curve as easily as by a slip.
    """
    examples, others = scores[written], scores[~written]
    high, low = np.median(examples), np.median(others)
    variance = np.mean([_robust_deviation(side) ** 2 for side in (examples, others)]) + 1e-3
    slope = np.clip((high - low) / variance, _SLOPES[0], _SLOPES[-1])
    # The prior's standard deviation is a factor of two for the slope, and the classes' own deviation for the boundary.
    squares: Floats = np.log2(_SLOPES / slope)[:, None] ** 2 + (boundaries - (high + low) / 2) ** 2 / variance
    return squares / 2


class LabelNoise:
    """The likelihood of one tag's evidence. Scores are standardised, and `weights` make them a uniform sample."""

    def __init__(self, scores: Floats, written: Mask, weights: Floats, selectivity: float) -> None:
        bins = np.digitize(scores, np.linspace(scores.min(), scores.max(), _BINS + 1)[1:-1])
        images = np.bincount(bins, weights)
        used = images > 0
        self.images = images[used].astype(np.float32)
        """How many images have each of `scores`."""
        self.scores = (np.bincount(bins, weights * scores)[used] / images[used]).astype(np.float32)
        self.carriers = np.bincount(bins, weights * written)[used].astype(np.float32)

        boundaries = np.linspace(self.scores[0], self.scores[-1], _BOUNDARIES, dtype=np.float32)
        self._shown = logistic(_SLOPES[:, None, None] * (self.scores - boundaries[:, None])).reshape(-1, used.sum())
        prominence = (self.scores - np.float32(scores[written].mean())) * np.float32(selectivity)
        self._rates = logistic(RATES[:, None] + prominence)
        self._slips = SLIPS * (self.carriers.sum() / self.images.sum())

        shown = self._shown[:, None, None]
        chance = (shown * self._rates[:, None] + (1 - shown) * self._slips[:, None]).clip(1e-9, 1 - 1e-6)
        log_likelihood = np.log(chance) @ self.carriers + np.log(1 - chance) @ (self.images - self.carriers)
        log_likelihood -= _unlikeliness(scores, written, boundaries).reshape(-1, 1, 1)
        # Most subjects are rare, so the prior falls with the square of the share that shows one, as under Zipf's law.
        # It decides where the evidence cannot tell a rare subject from one that is seldom written.
        log_likelihood -= 2 * np.log(self._shown @ self.images / self.images.sum() + 1e-3)[:, None, None]
        self.log_peak = float(log_likelihood.max())
        self.likelihood: Floats = np.exp(log_likelihood - self.log_peak, dtype=np.float64)
        """(curves, rates, slips), as a share of the greatest."""

    def believed(self, tagging: Tagging) -> tuple[Floats, float, float]:
        """The chance of truth at each of `scores`, the rate and the slips, given how the collection was tagged."""
        prior = np.outer(tagging.rates or np.ones(len(RATES)), tagging.slips or np.ones(len(SLIPS)))
        posterior = self.likelihood * prior
        posterior /= posterior.sum()
        rate = posterior.sum(axis=(0, 2)) @ logistic(RATES)
        return posterior.sum(axis=(1, 2)) @ self._shown, float(rate), float(posterior.sum(axis=(0, 1)) @ self._slips)

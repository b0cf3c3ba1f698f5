"""The model of reports.py for one tag and its lead source. It gives the probability of truth, with no ground truth.

An image with the held-out score s shows the tag with the chance p = logistic(slope * (s - boundary)). If the image
shows it, the owner writes the tag with one chance, called the rate. If not, the owner writes it by mistake with a far
lower chance, called the slips. Only the written tags can be observed. But among the best-scoring images the share that
carries the tag levels off at the rate, and among the worst it levels off at the slips, so all four numbers can be
estimated. Each takes the values of a grid, and Bayes' rule weighs every combination.

Selective owners write a tag more often the more prominent its subject is. Their rate does not level off, but goes on
rising with the score.
"""

from typing import Any

import numpy as np
from scipy.special import ndtri

from tagrel_index.arrays import Floats, Mask
from tagrel_index.evidence.tagging import Tagging
from tagrel_index.learning.scorers.calibration import Calibration, auc, fit_sigmoid, platt
from tagrel_index.scoring.model import Sigmoid, logistic

RATES = np.linspace(-4.5, 4.5, 19, dtype=np.float32)
"""The log-odds that a true tag is written, for an image that scores as the tag's average example does."""
SLIPS = np.linspace(0.04, 0.64, 7, dtype=np.float32) ** 2
"""The chance that an image without the subject gets the tag, as a multiple of the share of images that carry it."""

PROMINENCE = 1.5
"""How far selective owners' log-odds of writing a true tag rise, from an ordinary image to the average example."""
APART = 7
"""A tag stands apart if its median example scores this many standard deviations above the other images."""

_BEYOND = 4  # standard deviations
_SLOPES = np.geomspace(0.7, 16, 11, dtype=np.float32)
_BOUNDARIES, _BINS = 64, 32


def from_evidence(scores: Floats, written: Mask, weights: Floats, tagging: Tagging) -> Calibration:
    """Calibrate a visual tag on its held-out scores, given how the collection was tagged."""
    rates, rate_prior = RATES + np.float32(tagging.rates_shift), np.array(tagging.rates or np.ones(len(RATES)))
    slip_prior = np.array(tagging.slips or np.ones(len(SLIPS)))
    if not (tagging.selective or _stands_apart(scores, written)):
        usual = rate_prior >= rate_prior.max() / 20
        rates, rate_prior = rates[usual], rate_prior[usual]
        slip_prior[slip_prior < slip_prior.max() / 2] = 0
    noise = LabelNoise(scores, written, weights, rates, tagging.selective)
    probability, wrong = noise.believed(np.outer(rate_prior, slip_prior))
    # Selective owners tag what is prominent, which the score already reflects. So their tag adds nothing to the odds.
    vouching = 0.0 if tagging.selective else _vouching(probability.odds(scores[written]), wrong)
    return Calibration(probability, platt(scores, written, weights), auc(scores, written), vouching=vouching)


def _vouching(odds: Floats, wrong: float) -> float:
    """What must be added to the examples' log-odds for the share `wrong` of them to be expected false."""
    shifts = np.linspace(0, 20, 201)
    expected = logistic(-(odds + shifts[:, None])).mean(axis=1)
    return float(np.interp(-wrong, -expected, shifts))


def _stands_apart(scores: Floats, written: Mask) -> bool:
    """Whether the pictures tell the tag so well that its evidence can show a rate and slips of its own.

    A weaker tag's evidence also levels off early, but only because its model cannot tell the best images apart.
    """
    return bool(np.median(scores[written]) - np.median(scores[~written]) > APART * _robust_deviation(scores[~written]))


def _selectivity(scores: Floats, written: Mask, weights: Floats) -> float:
    """How fast the log-odds of writing a true tag rise with its standardised score, among selective owners.

    The result is at most half of the slope with which the tag's evidence rises with the score. For a weak tag, such as
    a place name, part of that rise comes from the best images being true more often. If all of it were put down to
    prominence, the tag would seem to be true of every image.
    """
    return min(PROMINENCE / max(float(scores[written].mean()), 1), platt(scores, written, weights).slope / 2)


def _robust_deviation(scores: Floats) -> Any:
    """The median absolute deviation, scaled to estimate a standard deviation. scipy.stats has it, but loads slowly."""
    return np.median(np.abs(scores - np.median(scores))) / float(ndtri(0.75))


def _unlikeliness(scores: Floats, written: Mask, boundaries: Floats, rate_is_known: bool) -> Floats:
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
    # A known rate says how many images show the tag, and that places the boundary far better.
    off_middle = np.zeros_like(boundaries) if rate_is_known else (boundaries - (high + low) / 2) ** 2 / variance
    squares: Floats = np.log2(_SLOPES / slope)[:, None] ** 2 + off_middle
    return squares / 2


class LabelNoise:
    """The likelihood of one tag's evidence, for `rates` in log-odds. `weights` make the scores a uniform sample."""

    def __init__(self, scores: Floats, written: Mask, weights: Floats, rates: Floats, selective: bool) -> None:
        self._mean = float(np.average(scores, weights=weights))
        self._spread = float(np.sqrt(np.average((scores - self._mean) ** 2, weights=weights))) or 1.0
        scores = (scores - self._mean) / self._spread
        bins = np.digitize(scores, np.linspace(scores.min(), scores.max(), _BINS + 1)[1:-1])
        images = np.bincount(bins, weights)
        used = images > 0
        self.images = images[used].astype(np.float32)
        """How many images have each of `scores`."""
        self.scores = (np.bincount(bins, weights * scores)[used] / images[used]).astype(np.float32)
        self.carriers = np.bincount(bins, weights * written)[used].astype(np.float32)

        # Even a weak model's best image may be unlikely to show the tag, so the boundary may lie beyond it.
        boundaries = np.linspace(self.scores[0], self.scores[-1] + _BEYOND, _BOUNDARIES, dtype=np.float32)
        self._shown = logistic(_SLOPES[:, None, None] * (self.scores - boundaries[:, None])).reshape(-1, used.sum())
        selectivity = _selectivity(scores, written, weights) if selective else 0
        prominence = (self.scores - np.float32(scores[written].mean())) * np.float32(selectivity)
        by_score = logistic(rates[:, None] + prominence)
        slips = SLIPS * (self.carriers.sum() / self.images.sum())

        shown = self._shown[:, None, None]
        chance = (shown * by_score[:, None] + (1 - shown) * slips[:, None]).clip(1e-9, 1 - 1e-6)
        self._wrong = ((1 - shown) / chance) @ (self.carriers / self.carriers.sum()) * slips
        log_likelihood = np.log(chance) @ self.carriers + np.log(1 - chance) @ (self.images - self.carriers)
        log_likelihood -= _unlikeliness(scores, written, boundaries, len(rates) == 1).reshape(-1, 1, 1)
        # Most subjects are rare, so the prior falls with the square of the share that shows one, as under Zipf's law.
        # It decides where the evidence cannot tell a rare subject from one that is seldom written.
        log_likelihood -= 2 * np.log(self._shown @ self.images / self.images.sum() + 1e-3)[:, None, None]
        self.log_peak = float(log_likelihood.max())
        self.likelihood: Floats = np.exp(log_likelihood - self.log_peak, dtype=np.float64)
        """(curves, rates, slips), as a share of the greatest."""

    def believed(self, prior: Floats) -> tuple[Sigmoid, float]:
        """The chance of truth by score, and the share of the examples that are wrong. `prior` is (rates, slips).

        Both are means over every combination that the evidence leaves possible, so they carry the doubt about it.
        """
        posterior = self.likelihood * prior
        posterior /= posterior.sum()
        truth = posterior.sum(axis=(1, 2)) @ self._shown
        probability = fit_sigmoid(self.scores * self._spread + self._mean, truth, self.images)
        return probability, float((posterior * self._wrong).sum())

"""From held-out scores to probabilities, and how well scores rank."""

import numpy as np

from tagrel_index.learning.arrays import Floats, Mask
from tagrel_index.learning.model import Sigmoid, logistic

__all__ = ["auc", "average_precision", "fit_sigmoid", "platt"]


def auc(scores: Floats, positive: Mask) -> float:
    """The chance that a positive outscores a negative, ties counting half."""
    negatives = np.sort(scores[~positive])
    beaten = np.searchsorted(negatives, scores[positive], "left") + np.searchsorted(
        negatives, scores[positive], "right"
    )
    return float(beaten.mean() / (2 * len(negatives)))


def average_precision(scores: Floats, positive: Mask) -> float:
    """Uninterpolated average precision. Tied scores share the precision at the end of their run."""
    found = scores[positive]
    hits = len(found) - np.searchsorted(np.sort(found), found)
    return float((hits / (len(scores) - np.searchsorted(np.sort(scores), found))).mean())


def fit_sigmoid(
    scores: Floats,
    targets: Floats,
    weights: Floats | None = None,
    prior: Sigmoid | None = None,
    strength: tuple[float, float] = (1e-3, 1e-6),
) -> Sigmoid:
    """Logistic regression of targets in [0, 1] on scores. It never slopes down, so it keeps the scores' order.

    `strength` is the precision of a normal prior on the slope and on the intercept, centred on `prior` or on 0.
    """
    weights = np.ones(len(scores)) if weights is None else weights
    design = np.array([scores, np.ones(len(scores))], dtype=np.float64)
    centre, precision = np.array(prior or (0, 0), dtype=float), np.array(strength)
    mean = float(np.clip(np.average(targets, weights=weights), 1e-9, 1 - 1e-9))
    level = Sigmoid(1e-3, float(np.log(mean / (1 - mean))))
    fit = np.array(prior or level, dtype=float)
    for _ in range(100):
        chance = logistic(fit @ design)
        gradient = design @ (weights * (chance - targets)) + precision * (fit - centre)
        step = np.linalg.solve((design * (weights * chance * (1 - chance))) @ design.T + np.diag(precision), gradient)
        reach = np.abs(step @ design).max()
        fit -= step / max(1, reach / 5)  # Newton's method overshoots from far away
        if reach < 1e-3:
            break
    return Sigmoid(*fit.tolist()) if fit[0] > level.slope else level


def platt(scores: Floats, positive: Mask, weights: Floats | None = None) -> Sigmoid:
    """Platt scaling, with the targets (n+ + 1) / (n+ + 2) and 1 / (n- + 2). The scores should be held out."""
    count = int(positive.sum())
    return fit_sigmoid(scores, np.where(positive, (count + 1) / (count + 2), 1 / (len(scores) - count + 2)), weights)

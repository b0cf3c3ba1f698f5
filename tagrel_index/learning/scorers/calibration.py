"""Turning held-out scores into probabilities, and measuring how well scores rank."""

from dataclasses import dataclass

import numpy as np

from tagrel_index.arrays import Floats, Mask
from tagrel_index.scoring.model import Sigmoid, logistic

_FEW_WORDS = 20  # a vocabulary of up to this many untagged names is taken to be chosen, and not tried on speculation
_CLEAR_LIFT = 0.4  # an AUC this far above 0.5 is believed, however few examples it was measured on


@dataclass(frozen=True)
class Calibration:
    probability: Sigmoid
    owner_chance: Sigmoid
    quality: float | None = None
    visual: bool = True
    vouching: float = 0.0
    """How much the log-odds that the tag is true rise when an image carries the tag."""

    def when_written(self, scores: Floats, written: Mask) -> Floats:
        """For each score, the probability that the tag is true of an image that carries it.

        `written` marks the images that do carry it. If a model doubts most of those, the model is more likely at fault
        than their owners are. So the odds are raised until the median one has a probability of at least a half.
        """
        odds = self.probability.odds(scores)
        return logistic(odds + max(self.vouching, -float(np.median(odds[written])) if written.any() else 0))


def auc(scores: Floats, positive: Mask) -> float:
    """The chance that a positive outscores a negative, ties counting half."""
    negatives = np.sort(scores[~positive])
    beaten = np.searchsorted(negatives, scores[positive], "left") + np.searchsorted(
        negatives, scores[positive], "right"
    )
    return float(beaten.mean() / (2 * len(negatives)))


def auc_margin(positive: Mask) -> float:
    """Two standard errors of the AUC that chance gives so many positives."""
    return float(2 / np.sqrt(12 * positive.sum()))


def average_precision(scores: Floats, positive: Mask) -> float:
    """Uninterpolated average precision. Tied scores share the precision at the end of their run."""
    found = scores[positive]
    hits = len(found) - np.searchsorted(np.sort(found), found)
    return float((hits / (len(scores) - np.searchsorted(np.sort(scores), found))).mean())


def f_threshold(scores: Floats, relevant: Mask) -> float:
    """The threshold at which `scores >= threshold` has the best F1, half-way to the next lower score."""
    order = np.argsort(-scores)
    ranked = scores[order]
    f1 = np.cumsum(relevant[order]) / (np.arange(1, len(order) + 1) + relevant.sum())
    f1[:-1][ranked[:-1] == ranked[1:]] = -1
    best = int(f1.argmax())
    return float(ranked[best : best + 2].mean())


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
    level = Sigmoid(1e-3, _logit(mean))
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


def is_visual(scores: Floats, positive: Mask, gate: float, hidden: float = 0.0) -> bool:
    """Whether the tag can be seen in pictures, which is so when the held-out AUC reaches `gate`.

    The AUC of a few examples is noisy, so it must also beat chance by two standard errors.

    `hidden` is the share of the untagged images that show the tag too. Even a perfect model cannot rank those below the
    examples, so the gate is lowered to allow for them.
    """
    lift = auc(scores, positive) - 0.5
    return bool(lift >= max((gate - 0.5) * (1 - hidden), min(auc_margin(positive), _CLEAR_LIFT)))


def from_name(scores: Floats, logits: Floats, words: int) -> Calibration:
    """Calibrate a tag that has too few examples, by the image-text model's logits for its name.

    A logit of 0 means that the name is as likely true as not. The logits do not depend on what else the collection
    holds, so a word that fits none of the images stays improbable. `words` is the number of tags that have only a name.
    The more of them there are, the more fit some image by accident, so the lower each one's odds are set.
    """
    odds = (logits.astype(np.float64) - 0.6 * np.log(max(words / _FEW_WORDS, 1))) / 1.3
    spread = odds.std() / scores.std() if scores.std() > 1e-6 else 1.0
    prior = Sigmoid(spread, odds.mean() - spread * scores.mean())
    probability = fit_sigmoid(scores, logistic(odds), prior=prior, strength=(1e-2, 1e-3))
    # There are no owner tags to fit the owner chance to, so it lies a fixed number of log-odds below the probability.
    seldom_written = 3 if words > _FEW_WORDS else 2
    return Calibration(probability, Sigmoid(probability.slope, probability.intercept - seldom_written))


def _logit(chance: float) -> float:
    return float(np.log(chance / (1 - chance)))

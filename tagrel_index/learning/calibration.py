"""From held-out scores to probabilities, and how well scores rank."""

from dataclasses import dataclass, replace

import numpy as np

from tagrel_index.arrays import Floats, Mask
from tagrel_index.scoring.model import Sigmoid, logistic

NAME_BOUNDARY = -7.0
"""SigLIP's logit at which a bare name is as likely true as not."""


@dataclass(frozen=True)
class Calibration:
    probability: Sigmoid
    owner_chance: Sigmoid
    quality: float | None = None
    visual: bool = True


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


def from_evidence(scores: Floats, positive: Mask, weights: Floats, gate: float) -> Calibration:
    """Calibrate on held-out scores, treating the images without the tag as unlabelled.

    The owner chance is fitted. The probability is the same sigmoid, moved to pass 0.5 at the owner chance of an image
    that barely shows the tag, and steepened. docs/learning.md gives the reasons, and where the constants come from.
    """
    chance, quality = platt(scores, positive, weights), auc(scores, positive)
    examples = np.sort(scores[positive])
    # The AUC of a few examples is noisy, so it must also stand two standard errors above chance.
    if quality < max(gate, min(0.5 + 2 / np.sqrt(12 * len(examples)), 0.9)):
        return Calibration(chance, chance, quality, visual=False)

    clear = _ramp(quality, 0.75, 0.92)
    complete = _ramp(float(chance(examples[len(examples) // 2 :]).mean()), 0.45, 0.8) ** 2
    share = float(np.average(positive, weights=weights))
    borderline = max(0.06 ** (1 - clear) * 0.025**clear, min(1.25 * share, 0.5))
    boundary = _logit(borderline + (0.5 - borderline) * complete)
    # However rarely owners write a tag that is plain to see, its typical example is more likely true than not.
    typical = chance.slope * float(np.median(examples)) + chance.intercept
    drop = max(boundary - typical, 0) * _ramp(quality, 0.83, 0.9)
    steeper = 1 + 0.6 * clear * (1 - complete) + 1.5 * min(drop, 1.5)
    probability = Sigmoid(steeper * chance.slope, steeper * (chance.intercept - boundary + drop))
    return Calibration(probability, chance, quality)


def from_name(scores: Floats, logits: Floats, words: int) -> Calibration:
    """Calibrate on SigLIP's logits for the name.

    They do not depend on what else the collection holds, so a word that fits none of the images stays improbable.
    The more `words` are tried on speculation, the less likely each is, and the more of them fit by accident.
    """
    odds = (logits.astype(np.float64) - NAME_BOUNDARY - 0.6 * np.log(max(words / 20, 1))) / 1.3
    spread = odds.std() / scores.std() if scores.std() > 1e-6 else 1.0
    prior = Sigmoid(spread, odds.mean() - spread * scores.mean())
    probability = fit_sigmoid(scores, logistic(odds), prior=prior, strength=(1e-2, 1e-3))
    return Calibration(probability, Sigmoid(probability.slope, probability.intercept - (3 if words > 20 else 2)))


def with_judgments(calibration: Calibration, scores: Floats, verdicts: Mask) -> Calibration:
    """Refit the probability to the judged images' held-out scores, with the calibration so far as the prior."""
    if not len(scores):
        return calibration
    slope, intercept = calibration.probability
    # A prior worth about ten judgments at the boundary: one surprise must not move every image of the tag.
    gain, shift = fit_sigmoid(slope * scores + intercept, verdicts * 1.0, prior=Sigmoid(1, 0), strength=(15, 2.5))
    return replace(calibration, probability=Sigmoid(gain * slope, gain * intercept + shift))


def for_examples(probability: Sigmoid, scores: Floats) -> Floats:
    """The probabilities of a tag's own examples, all raised alike if the median one would be doubted.

    When a model doubts most of its examples, the fault is the model's, and they should not become suspects.
    """
    odds = probability.slope * scores + probability.intercept
    return logistic(odds + max(0.5 - float(np.median(odds)), 0))


def _logit(chance: float) -> float:
    return float(np.log(chance / (1 - chance)))


def _ramp(value: float, low: float, high: float) -> float:
    return min(max((value - low) / (high - low), 0), 1)

"""Correcting a model by its judgments.

If judgments were merely added to the examples, a few dozen would be outvoted by a thousand noisy owner tags. Yet only
they show where the owners' rates differ from the truth. So a second, logistic regression is fitted to the judged
images alone. It starts from the model's log-odds and learns what is left over. It expects some verdicts to be mistaken,
and it moves the model further the more judgments there are.
"""

import numpy as np

from tagrel_index.arrays import Floats, Mask
from tagrel_index.learning.bootstrap.related_tags import principal_kernel
from tagrel_index.learning.one_tag.training_set import TrainingSet
from tagrel_index.learning.reports import verdict_support
from tagrel_index.learning.scorers.regression import offset_regression
from tagrel_index.scoring.model import Part, Sigmoid

# The prior variances, in log-odds, of the three things that the regression may add: a function of the picture, a
# multiple of the model's own log-odds, and a constant.
_PICTURE, _GAIN, _SHIFT = 4.0, 0.1, 1.0
_HALF_SAY = 20
"""With this many judgments the variances have half their full size. So two or three mistaken presses change little."""


def _scales(verdicts: Mask) -> Floats:
    scales: Floats = np.sqrt(np.array([_PICTURE, _GAIN, _SHIFT]) * len(verdicts) / (len(verdicts) + _HALF_SAY))
    return scales


def correction(training: TrainingSet, odds: Floats) -> tuple[Part, Floats]:
    """What the judgments add to the log-odds: as a part of the model, and as values on the training's rows.

    The value of a judged image comes from a regression that was fitted without the image's fold.
    """
    # The kernel is not whitened here. Whitening damps the broad themes of a collection, and those are where owners go
    # wrong, as when they tag everything outdoors `sky`.
    kernel, judged = training.collection.derived(principal_kernel), training.places(training.judged)
    picture, gain, shift = _scales(training.verdicts)
    offsets, support = odds[judged].astype(np.float64), verdict_support(training.verdicts)
    points = np.column_stack([kernel.embed(training.judged) * picture, offsets * gain, np.full(len(judged), shift)])

    def fitted(kept: Mask) -> Floats:
        weights = offset_regression(points[kept], offsets[kept], support[kept])
        return np.asarray(weights[:-2] * picture / max(1 + weights[-2] * gain, 0.5), dtype=np.float32)

    folds = training.folds[training.judged]
    whole = fitted(folds >= 0)
    added = kernel.score([whole], training.rows)[0]
    for fold in np.unique(folds):
        added[judged[folds == fold]] = kernel.score([fitted(folds != fold)], training.judged[folds == fold])[0]
    return kernel.export(whole, 0), added


def recalibrated(odds: Floats, verdicts: Mask) -> Sigmoid:
    """The gain and shift that bring the judged images' held-out log-odds into line with their verdicts."""
    _, gain, shift = _scales(verdicts)
    points = np.column_stack([odds * gain, np.full(len(odds), shift)])
    weights = offset_regression(points, odds.astype(np.float64), verdict_support(verdicts))
    return Sigmoid(max(1 + float(weights[0] * gain), 0.1), float(weights[1] * shift))

"""Correcting a model by its judgments.

Among a thousand noisy examples a few dozen judgments are outvoted, yet they alone say where owners' habits and the
truth part. So the model's log-odds become the prior of a logistic regression on the judged images, which learns the
rest. The regression expects some verdicts to be mistaken, and gives judgments their full say only as they add up.
"""

import numpy as np

from tagrel_index.arrays import Floats, Mask
from tagrel_index.learning.calibration import VERDICT_ODDS
from tagrel_index.learning.kinship import principal_kernel
from tagrel_index.learning.regression import offset_regression
from tagrel_index.learning.study import Study
from tagrel_index.scoring.model import Part, Sigmoid

# Prior variances, in log-odds: of what the picture adds, of a gain on the model's own odds, and of a shift.
_PICTURE, _GAIN, _SHIFT = 4.0, 0.1, 1.0
_HALF_SAY = 20
"""With this many judgments, those variances are halved. Two or three slips of a finger then change little."""


def _scales(verdicts: Mask) -> Floats:
    scales: Floats = np.sqrt(np.array([_PICTURE, _GAIN, _SHIFT]) * len(verdicts) / (len(verdicts) + _HALF_SAY))
    return scales


def _support(verdicts: Mask) -> Floats:
    support: Floats = np.where(verdicts, 1, -1) * np.log(VERDICT_ODDS)
    return support


def correction(study: Study, odds: Floats) -> tuple[Part, Floats]:
    """What the pictures add to the log-odds, as a part and on the study's rows. A judged image's fold is held out."""
    # Not whitened: what owners get wrong lies along the broad themes, such as everything outdoors for `sky`.
    kernel, judged = study.collection.derived(principal_kernel), study.places(study.judged)
    picture, gain, shift = _scales(study.verdicts)
    offsets, support = odds[judged].astype(np.float64), _support(study.verdicts)
    points = np.column_stack([kernel.embed(study.judged) * picture, offsets * gain, np.full(len(judged), shift)])

    def fitted(kept: Mask) -> Floats:
        weights = offset_regression(points[kept], offsets[kept], support[kept])
        return np.asarray(weights[:-2] * picture / max(1 + weights[-2] * gain, 0.5), dtype=np.float32)

    folds = study.folds[study.judged]
    whole = fitted(folds >= 0)
    added = kernel.score([whole], study.rows)[0]
    for fold in np.unique(folds):
        added[judged[folds == fold]] = kernel.score([fitted(folds != fold)], study.judged[folds == fold])[0]
    return kernel.export(whole, 0), added


def recalibrated(odds: Floats, verdicts: Mask) -> Sigmoid:
    """The gain and shift that bring the judged images' held-out log-odds into line with their verdicts."""
    _, gain, shift = _scales(verdicts)
    points = np.column_stack([odds * gain, np.full(len(odds), shift)])
    weights = offset_regression(points, odds.astype(np.float64), _support(verdicts))
    return Sigmoid(max(1 + float(weights[0] * gain), 0.1), float(weights[1] * shift))

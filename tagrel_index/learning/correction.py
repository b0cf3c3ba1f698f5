"""Correcting a fused model by its judgments.

Among a thousand noisy examples a few dozen judgments are outvoted, yet they alone say where owners' habits and the
truth part. So the model's log-odds become the prior of a logistic regression on the judged images, which learns the
rest.
"""

import numpy as np
from scipy.optimize import minimize

from tagrel_index.arrays import Floats, Mask
from tagrel_index.learning.kinship import principal_kernel
from tagrel_index.learning.study import Study
from tagrel_index.scoring.model import Part, Sigmoid, logistic

# Prior variances, in log-odds: of what the picture adds, of a gain on the model's own odds, and of a shift.
_PICTURE, _GAIN, _SHIFT = 3.0, 0.1, 1.0


def offset_regression(points: Floats, offsets: Floats, verdicts: Mask) -> Floats:
    """The likeliest weights w, under a standard normal prior, when a verdict's log-odds are offset + point @ w."""

    def loss(weights: Floats) -> tuple[float, Floats]:
        odds = offsets + points @ weights
        surprise = np.logaddexp(0, np.where(verdicts, -odds, odds)).sum()
        return surprise + weights @ weights / 2, (logistic(odds) - verdicts) @ points + weights

    weights: Floats = minimize(loss, np.zeros(points.shape[1]), jac=True, method="L-BFGS-B", tol=1e-7).x
    return weights


def correction(study: Study, scores: Floats, probability: Sigmoid) -> tuple[Part, Floats]:
    """What to add to the model, and to its held-out scores. A judged image is corrected without its own fold."""
    # Not whitened: what owners get wrong lies along the broad themes, such as everything outdoors for `sky`.
    kernel, judged = study.collection.derived(principal_kernel), study.places(study.judged)
    odds = probability.slope * scores[judged].astype(np.float64) + probability.intercept
    points = np.column_stack([kernel.embed(study.judged) * _PICTURE**0.5, odds * _GAIN**0.5, odds * 0 + _SHIFT**0.5])

    def fitted(kept: Mask) -> Floats:
        weights = offset_regression(points[kept], odds[kept], study.verdicts[kept])
        slope = probability.slope * (1 + weights[-2] * _GAIN**0.5)
        return np.asarray(weights[:-2] * _PICTURE**0.5 / max(slope, 1), dtype=np.float32)

    folds = study.folds[study.judged]
    whole = fitted(folds >= 0)
    added = kernel.score([whole], study.rows)[0]
    for fold in np.unique(folds):
        added[judged[folds == fold]] = kernel.score([fitted(folds != fold)], study.judged[folds == fold])[0]
    return kernel.export(whole, 0), added

"""Whether a new model is clearly worse than the one that it would replace."""

import math

import numpy as np

from tagrel_index.arrays import Floats, Mask

MARGIN = 0.03


def clearly_worse(labels: Mask, challenger: Floats, incumbent: Floats) -> tuple[float | None, bool]:
    """The incumbent's AUC, and whether the challenger's is lower by both MARGIN and two standard errors.

    The standard error is that of DeLong's test for two scorings of the same images.
    """
    if min(labels.sum(), (~labels).sum()) < 2:
        return None, False
    new, old = _placements(labels, challenger), _placements(labels, incumbent)
    error = math.sqrt(sum(np.var(a - b, ddof=1) / len(a) for a, b in zip(new, old, strict=True)))
    return float(old[0].mean()), bool(old[0].mean() - new[0].mean() > max(MARGIN, 2 * error))


def _placements(labels: Mask, scores: Floats) -> tuple[Floats, Floats]:
    """For each positive, then each negative, the share of the other class that it outscores; a tie counts half."""

    def outscored(own: Floats, others: Floats) -> Floats:
        ordered = np.sort(others)
        return (np.searchsorted(ordered, own, "left") + np.searchsorted(ordered, own, "right")) / (2 * len(others))

    return outscored(scores[labels], scores[~labels]), outscored(scores[~labels], scores[labels])

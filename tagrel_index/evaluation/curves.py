"""The points of the report's plots."""

import numpy as np
from sklearn.metrics import precision_recall_curve

from tagrel_index.arrays import Floats, Ints

RECALLS = np.linspace(0.02, 1, 50)
BINS = 10


def precision_recall(scores: Floats, truth: Ints) -> list[list[float]]:
    """[recall, precision]: the mean over the concepts of the precision where a ranking first reaches that recall."""
    curves = []
    for values, labels in zip(scores.T, truth.T, strict=True):
        if (labels == 1).any():
            precision, recall, _ = precision_recall_curve(labels[labels >= 0], values[labels >= 0])
            curves.append(precision[::-1][np.searchsorted(recall[::-1], RECALLS)])
    points: list[list[float]] = np.column_stack([RECALLS, np.mean(curves, axis=0)]).round(4).tolist()
    return points


def calibration(probabilities: Floats, truth: Ints) -> list[dict[str, float]]:
    """For each tenth of the probabilities' scale that is in use: its pairs, their mean, and the share that is true."""
    claimed, true = probabilities[truth >= 0], truth[truth >= 0]
    bins = np.minimum(claimed * BINS, BINS - 1).astype(int)
    return [
        {"pairs": int(inside.sum()), "probability": float(claimed[inside].mean()), "true": float(true[inside].mean())}
        for inside in (bins == number for number in np.unique(bins))
    ]

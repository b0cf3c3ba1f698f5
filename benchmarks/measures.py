"""How good a contender's answers are, by the truth. A figure that has no pairs to rest on is NaN."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from tagrel_index.learning.scorers.calibration import auc, average_precision

BANDS = list(pairwise([0, 0.1, 0.3, 0.5, 0.7, 0.9, 1]))
RECALLS = np.linspace(0, 1, 201)


@dataclass
class Answers:
    """The first three are (uploads, tags). The others are (collection's images, tags), and count where one is given."""

    score: np.ndarray
    probability: np.ndarray
    chosen: np.ndarray
    held_out: np.ndarray
    suspect: np.ndarray
    correction: np.ndarray
    """The place of the tag that was probably meant, or -1."""


def mean_ap(scores, truth):
    return np.mean([average_precision(*pair) for pair in zip(scores.T, truth.T, strict=True)])


def share(flags):
    return float(np.mean(flags)) if len(flags) else np.nan


def _precision_by_recall(held_out, wrong):
    """The share that is wrong of the least probable given tags, when they hold each of `RECALLS` of the wrong ones."""
    places = np.flatnonzero(wrong[np.argsort(held_out, kind="stable")]) + 1
    if not len(places):
        return [np.nan] * len(RECALLS)
    found = np.ceil(RECALLS * len(places)).astype(int).clip(1)
    return (found / places[found - 1]).tolist()


def figures(data, answers):
    truth, probability, given = data.uploads_truth, answers.probability, data.given
    wrong, suspect = given & ~data.truth, given & answers.suspect
    rows, places = np.nonzero(suspect & (answers.correction >= 0))
    counts = probability.sum(axis=0) / truth.sum(axis=0)
    found = {
        "mAP": mean_ap(answers.score, truth),
        "F1": 2 * (answers.chosen & truth).sum() / (answers.chosen.sum() + truth.sum()),
        "true at 0.95": share(truth[probability >= 0.95]),
        "wrong tags: AUC": auc(answers.held_out[given], data.truth[given]) if wrong.any() else np.nan,
        "suspects that are wrong": share(wrong[suspect]),
        "wrong tags that are suspects": share(suspect[wrong]),
        "suspects with a correction": len(rows) / suspect.sum() if data.fields and suspect.any() else np.nan,
        "corrections that are right": share(data.truth[rows, answers.correction[rows, places]]),
        "least count": counts.min(),
        "greatest count": counts.max(),
        "counts within 1.5 times": share(np.abs(np.log(counts)) < np.log(1.5)),
        "precision by recall": _precision_by_recall(answers.held_out[given], wrong[given]),
        "Brier": np.square(probability - truth).mean(),
    }
    for low, high in BANDS:
        inside = (probability > low) & (probability <= high)
        found |= {f"said {low}": share(probability[inside]), f"true {low}": share(truth[inside])}
    return found

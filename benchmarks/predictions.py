"""What tagrel says of one collection's uploads, beside the truth, for benchmarks that start from its answers."""

from typing import NamedTuple

import numpy as np

from benchmarks import contenders, labelled, mirflickr
from benchmarks.runs import MATHS, digest


class Predictions(NamedTuple):
    """Arrays of shape (uploads, tags)."""

    probability: np.ndarray
    annotated: np.ndarray
    truth: np.ndarray


def predictions(name, seed=0, folder=labelled.DEFAULT_FOLDER):
    """Learn the collection `name`, one of `labelled.NAMES`, from its given tags, and score its uploads.

    The result is kept in the temporary folder until the learner changes.
    """

    def learned():
        data = labelled.load(folder, name)
        answers = contenders.tagrel(data, seed)
        return np.array([answers.probability, answers.chosen, data.uploads_truth], dtype=np.float32)

    key = "predictions", name, seed, digest("benchmarks/labelled.py", "benchmarks/contenders.py", *MATHS)
    probability, annotated, truth = mirflickr.cached(repr(key).encode(), learned)
    return Predictions(probability, annotated > 0, truth > 0)

"""What tagrel makes of a labelled collection."""

from typing import NamedTuple

import numpy as np

from benchmarks import labelled, mirflickr
from benchmarks.measures import Answers
from benchmarks.runs import MATHS, digest
from tagrel_index.annotation.selection import select
from tagrel_index.learning.recipe import SUSPECT_BELOW, Recipe
from tagrel_index.learning.training import learn_tag
from tagrel_index.scoring.scorer import Scorer


class Predictions(NamedTuple):
    """Arrays of shape (uploads, tags)."""

    probability: np.ndarray
    annotated: np.ndarray
    truth: np.ndarray


def predictions(name, seed=0, folder=labelled.DEFAULT_FOLDER):
    """Learn the collection `name`, one of `labelled.NAMES`, from its given tags, and score its uploads.

    The result is kept in the temporary folder until the learner changes.
    """

    def compute():
        data = labelled.load(folder, name)
        answers = answers_of(data, learn(data, Recipe(seed=seed)))
        return np.array([answers.probability, answers.chosen, data.uploads_truth], dtype=np.float32)

    key = "predictions", name, seed, digest("benchmarks/labelled.py", "benchmarks/predictions.py", *MATHS)
    probability, annotated, truth = mirflickr.cached(repr(key).encode(), compute)
    return Predictions(probability, annotated > 0, truth > 0)


def learn(data, recipe):
    return [learn_tag(data.collection, tag, recipe) for tag in data.columns]


def answers_of(data, learned):
    models = [tag.model for tag in learned]
    scores = Scorer(models).score(data.uploads)
    held_out, correction = np.ones(data.truth.shape), np.full(data.truth.shape, -1)
    for place, tag in enumerate(learned):
        held_out[tag.held_out_rows, place] = tag.held_out_probabilities
        correction[tag.held_out_rows, place] = tag.held_out_corrections  # where there are fields, places are columns
    suspect = (held_out < SUSPECT_BELOW) & [model.visual for model in models]
    return Answers(scores.score, scores.probability, annotate(models, data.uploads), held_out, suspect, correction)


def annotate(models, vectors, selector="expected-f"):
    chosen = np.zeros((len(vectors), len(models)), dtype=bool)
    for row, tags in enumerate(select(Scorer(models).score(vectors), [model.profile for model in models], selector)):
        chosen[row, tags] = True
    return chosen

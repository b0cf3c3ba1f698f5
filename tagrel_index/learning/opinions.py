"""What one source makes of a tag: a scorer, with scores for the study's images that did not see those images."""

from dataclasses import dataclass

import numpy as np

from tagrel_index.evidence.collection import Collection
from tagrel_index.learning.arrays import Floats, Ints
from tagrel_index.learning.bootstrap import Examples, negative_bootstrap
from tagrel_index.learning.kernels import IntersectionKernel, Kernel, LinearKernel
from tagrel_index.learning.model import Part
from tagrel_index.learning.study import Study


@dataclass
class Opinion:
    """Both the part's scores and the held-out ones are standardised over the collection."""

    part: Part
    held_out: Floats
    negatives: Ints
    """The rows that it was trained against."""


def linear_kernel(collection: Collection) -> Kernel:
    return LinearKernel(collection.vectors)


def intersection_kernel(collection: Collection) -> Kernel:
    if collection.grid is None:
        raise ValueError("the intersection kernel needs Collection.grid; make one with Grid.fit")
    return IntersectionKernel(collection.vectors, collection.grid)


def _moments(scores: Floats) -> tuple[float, float]:
    return float(scores.mean(dtype=np.float64)), float(scores.std(dtype=np.float64)) or 1.0


def ensemble_opinion(study: Study, examples: Examples) -> Opinion:
    """One ensemble on all the examples, and one without each fold to score that fold."""
    recipe = study.recipe
    kernel = study.collection.derived(linear_kernel if recipe.kernel == "linear" else intersection_kernel)
    whole = negative_bootstrap(kernel, examples, recipe, study.rng)
    rests = {fold: examples.within(study.folds != fold) for fold in range(recipe.folds)}
    rests = {fold: rest for fold, rest in rests.items() if rest.trainable}
    functions = [negative_bootstrap(kernel, rest, recipe, study.rng).function for rest in rests.values()]
    scores, *fold_scores = kernel.score([whole.function, *functions], study.rows)

    held_out = np.zeros(len(study.rows))
    for fold, values in zip(rests, fold_scores, strict=True):
        mean, spread = _moments(values[study.sampled])
        inside = study.folds[study.rows] == fold
        held_out[inside] = (values[inside] - mean) / spread
    mean, spread = _moments(scores[study.sampled])
    negatives = np.unique(np.concatenate([svm.rows[svm.coefficients < 0] for svm in whole.rounds]))
    return Opinion(kernel.export(whole.function / spread, -mean / spread), held_out, negatives)


def linear_opinion(study: Study, weights: Floats, scores: Floats) -> Opinion:
    """A scorer that was not trained on the tag's examples, given its weights and its scores on the study's rows."""
    mean, spread = _moments(scores[study.sampled])
    return Opinion(Part(weights / spread, -mean / spread), (scores - mean) / spread, study.rows[:0])

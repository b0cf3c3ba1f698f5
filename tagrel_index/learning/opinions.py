"""What one source makes of a tag: a scorer, with scores for the study's images that did not see those images."""

from dataclasses import dataclass

import numpy as np

from tagrel_index.evidence.collection import Collection, Names
from tagrel_index.learning.arrays import Floats, Ints
from tagrel_index.learning.bootstrap import Examples, negative_bootstrap
from tagrel_index.learning.kernels import IntersectionKernel, Kernel, LinearKernel, dots
from tagrel_index.learning.kinship import whitened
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
    linear = whitened if recipe.whiten else linear_kernel
    kernel = study.collection.derived(linear if recipe.kernel == "linear" else intersection_kernel)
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


def name_opinion(study: Study, names: Names) -> Opinion:
    """The name's own scorer, joined by a discriminant of the images that it ranks highest. Neither sees any example.

    The discriminant carries what the name finds over to all of the features. It gains weight as the collection grows.
    """
    collection = study.collection
    weights = names.vectors[study.tag]
    if names.scenes is not None and names.scenes[study.tag].any():
        weights = names.scenes[study.tag]
    scores = linear_scores(study, weights)
    mean, spread = _moments(scores[study.sampled])
    part, scores = Part(weights / spread, -mean / spread), (scores - mean) / spread

    best = study.sampled & (scores > TH)
    if best.any():
        kernel = collection.derived(whitened)
        direction = kernel.discriminant(study.rows[best], scores[best] - TH)
        learned = kernel.score([direction], study.rows)[0]
        share = SW * len(collection.sample) / (len(collection.sample) + 300) / _moments(learned[study.sampled])[1]
        extra = kernel.export(direction * share, 0)
        part, scores = Part(part.values + extra.values, part.bias + extra.bias), scores + learned * share
    mean, spread = _moments(scores[study.sampled])
    return Opinion(Part(part.values / spread, (part.bias - mean) / spread), (scores - mean) / spread, study.rows[:0])


def linear_scores(study: Study, weights: Floats) -> Floats:
    scores: Floats = dots(study.collection.vectors, study.rows, weights[None].astype(np.float32))[0]
    return scores


TH, SW = 1.0, 3.0

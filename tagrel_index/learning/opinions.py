"""One source's opinion of a tag: a scorer, and for each image a score from a scorer that was trained without it."""

from dataclasses import dataclass

import numpy as np

from tagrel_index.arrays import Floats, Ints, Mask
from tagrel_index.evidence.collection import Collection, Names
from tagrel_index.learning.bootstrap import Examples, negative_bootstrap
from tagrel_index.learning.kernels import IntersectionKernel, Kernel, LinearKernel, dots
from tagrel_index.learning.kinship import principal_kernel
from tagrel_index.learning.regression import PICTURE_SPREAD, offset_regression
from tagrel_index.learning.ridge import Ridge
from tagrel_index.learning.study import Study
from tagrel_index.scoring.model import Part

_OTHERS = 20  # a regression takes at most this many other images for each example, which bounds its cost


@dataclass
class Opinion:
    """Both the part's scores and the held-out ones are standardised over the collection."""

    part: Part
    held_out: Floats
    negatives: Ints
    """The rows that it was trained against."""


def _plain_kernel(collection: Collection) -> Kernel:
    return LinearKernel(collection.vectors)


def _kernel(study: Study, examples: Examples) -> Kernel:
    collection = study.collection
    if study.recipe.kernel == "intersection":
        if collection.grid is None:
            raise ValueError("the intersection kernel needs Collection.grid; make one with Grid.fit")
        return IntersectionKernel(collection.vectors, collection.grid)
    if not study.recipe.whiten:
        return collection.derived(_plain_kernel)
    count = len(examples.positives) + examples.chances.sum()
    return collection.derived(principal_kernel).whitened(count)


def _moments(scores: Floats) -> tuple[float, float]:
    return float(scores.mean(dtype=np.float64)), float(scores.std(dtype=np.float64)) or 1.0


def ensemble_opinions(study: Study) -> dict[str, Opinion]:
    """Negative Bootstrap on each source that has something to train on."""
    examples = {source: study.examples(source) for source in study.positives}
    return {source: _ensemble_opinion(study, own) for source, own in examples.items() if own.trainable}


def _ensemble_opinion(study: Study, examples: Examples) -> Opinion:
    """One ensemble on all the examples, and one without each fold to score that fold."""
    recipe = study.bootstrap
    kernel = _kernel(study, examples)
    whole = negative_bootstrap(kernel, examples, recipe, study.rng)
    rests = {fold: examples.within(study.folds != fold) for fold in range(recipe.folds)}
    rests = {fold: rest for fold, rest in rests.items() if rest.trainable}
    functions = [negative_bootstrap(kernel, rest, recipe, study.rng).function for rest in rests.values()]
    negatives = np.unique(np.concatenate([svm.rows[svm.coefficients < 0] for svm in whole.rounds]))
    return _cross_fitted(study, kernel, whole.function, dict(zip(rests, functions, strict=True)), negatives)


def regression_opinion(study: Study, examples: Mask) -> Opinion:
    """A logistic regression that expects the collection's share of missing and wrong tags. `examples` span the rows.

    It draws at most `max_positives` of the examples, and `_OTHERS` other images for each. The drawn images are weighted
    so that they stand for those that were left out.
    """
    counts, room = np.zeros(len(study.rows)), min(int(examples.sum()), study.recipe.max_positives)
    for kind, limit in (examples, room), (~examples & study.sampled, _OTHERS * room):
        drawn = study.rng.permutation(np.flatnonzero(kind))[:limit]
        counts[drawn] = study.weights(examples)[kind].sum() / max(len(drawn), 1)
    rows, folds = study.rows[counts > 0], range(study.recipe.folds)
    kernel = study.collection.derived(principal_kernel).whitened(room)
    points = np.column_stack([kernel.embed(rows) * np.float32(PICTURE_SPREAD), np.ones(len(rows), dtype=np.float32)])
    kept = np.array([study.folds[rows] != fold for fold in (*folds, -1)])
    fits = offset_regression(
        points, study.prior_odds(examples), study.support(examples)[counts > 0], kept * counts[counts > 0]
    )
    *rests, whole = fits[:, :-1].astype(np.float32)
    return _cross_fitted(study, kernel, whole, dict(enumerate(rests)), rows[~examples[counts > 0]])


def ridge_opinion(study: Study, examples: Mask) -> Opinion:
    """A ridge regression on all the images, with one group held out at a time. `examples` span the collection."""
    return _standardised(study, *study.collection.derived(Ridge).fit(examples, study.rows))


def _cross_fitted(study: Study, kernel: Kernel, whole: Floats, rests: dict[int, Floats], negatives: Ints) -> Opinion:
    """The opinion whose scorer is `whole`, which learned from all the images.

    `rests` has for each fold the function that learned without that fold, and that gives the fold's held-out scores.
    """
    scores, *fold_scores = kernel.score([whole, *rests.values()], study.rows)
    held_out = np.zeros(len(study.rows))
    for fold, values in zip(rests, fold_scores, strict=True):
        mean, spread = _moments(values[study.sampled])
        inside = study.folds[study.rows] == fold
        held_out[inside] = (values[inside] - mean) / spread
    mean, spread = _moments(scores[study.sampled])
    return Opinion(kernel.export(whole / spread, -mean / spread), held_out, negatives)


def name_opinions(study: Study, names: Names) -> dict[str, Opinion]:
    """What the bare name and its phrases say. Neither sees any example, so their scores need no holding out.

    A text can only be compared with the image-text model's part of the features. To use the other features too, a
    discriminant is learned from the images that the phrases rank highest, or the name if there are no phrases, and is
    added to that opinion. It weighs more when examples are scarce, and less in a small collection.
    """
    collection, images = study.collection, len(study.collection.sample)
    texts = {"name": names.vectors[study.tag]}
    if names.scenes is not None and names.scenes[study.tag].any():
        texts["scene"] = names.scenes[study.tag]
    opinions = {
        source: _standardised(study, Part(text, 0), scores)
        for (source, text), scores in zip(texts.items(), cosines(study, *texts.values()), strict=True)
    }
    last = list(opinions)[-1]
    part, scores = opinions[last].part, opinions[last].held_out
    if (best := study.sampled & (scores > 1)).any():
        kernel = collection.derived(principal_kernel).whitened()
        direction = kernel.discriminant(study.rows[best], scores[best] - 1)
        learned = kernel.score([direction], study.rows)[0]
        share = (3.0 if study.scarce else 0.4) * images / (images + 300) / _moments(learned[study.sampled])[1]
        extra = kernel.export(direction * share, 0)
        joined = Part(part.values + extra.values, part.bias + extra.bias)
        opinions[last] = _standardised(study, joined, scores + learned * share)
    return opinions


def cosines(study: Study, *texts: Floats) -> Floats:
    """The cosine of each text with each of the study's images: (texts, rows)."""
    scores: Floats = dots(study.collection.vectors, study.rows, np.array(texts, dtype=np.float32))
    return scores


def _standardised(study: Study, part: Part, scores: Floats) -> Opinion:
    mean, spread = _moments(scores[study.sampled])
    return Opinion(Part(part.values / spread, (part.bias - mean) / spread), (scores - mean) / spread, study.rows[:0])

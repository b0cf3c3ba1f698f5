"""Each source's scorer of a tag, with a held-out score for every image."""

from dataclasses import dataclass

import numpy as np

from tagrel_index.arrays import Floats, Ints, Mask
from tagrel_index.evidence.collection import Collection, Names
from tagrel_index.learning.bootstrap.ensemble import Examples, negative_bootstrap
from tagrel_index.learning.bootstrap.kernels import IntersectionKernel, Kernel, LinearKernel, dots
from tagrel_index.learning.bootstrap.related_tags import principal_kernel
from tagrel_index.learning.one_tag.training_set import TrainingSet
from tagrel_index.learning.scorers.regression import PICTURE_SPREAD, offset_regression
from tagrel_index.learning.scorers.ridge import Ridge
from tagrel_index.scoring.model import Part

_OTHERS = 20  # a regression takes at most this many other images for each example, which bounds its cost


@dataclass
class SourceScorer:
    """Both the part's scores and the held-out ones are standardised over the collection."""

    part: Part
    held_out: Floats
    negatives: Ints
    """The rows that it was trained against."""


def _plain_kernel(collection: Collection) -> Kernel:
    return LinearKernel(collection.vectors)


def _kernel(training: TrainingSet, examples: Examples) -> Kernel:
    collection = training.collection
    if training.recipe.kernel == "intersection":
        if collection.grid is None:
            raise ValueError("the intersection kernel needs Collection.grid; make one with Grid.fit")
        return IntersectionKernel(collection.vectors, collection.grid)
    if not training.recipe.whiten:
        return collection.derived(_plain_kernel)
    count = len(examples.positives) + examples.chances.sum()
    return collection.derived(principal_kernel).whitened(count)


def moments(scores: Floats) -> tuple[float, float]:
    return float(scores.mean(dtype=np.float64)), float(scores.std(dtype=np.float64)) or 1.0


def ensemble_scorers(training: TrainingSet) -> dict[str, SourceScorer]:
    """Negative Bootstrap on each source that has something to train on."""
    examples = {source: training.examples(source) for source in training.positives}
    return {source: _ensemble_scorer(training, own) for source, own in examples.items() if own.trainable}


def _ensemble_scorer(training: TrainingSet, examples: Examples) -> SourceScorer:
    """One ensemble on all the examples, and one without each fold to score that fold."""
    recipe = training.bootstrap
    kernel = _kernel(training, examples)
    whole = negative_bootstrap(kernel, examples, recipe, training.rng)
    rests = {fold: examples.within(training.folds != fold) for fold in range(recipe.folds)}
    rests = {fold: rest for fold, rest in rests.items() if rest.trainable}
    functions = [negative_bootstrap(kernel, rest, recipe, training.rng).function for rest in rests.values()]
    negatives = np.unique(np.concatenate([svm.rows[svm.coefficients < 0] for svm in whole.rounds]))
    return _cross_fitted(training, kernel, whole.function, dict(zip(rests, functions, strict=True)), negatives)


def regression_scorer(training: TrainingSet, examples: Mask) -> SourceScorer:
    """A logistic regression that expects the collection's share of missing and wrong tags. `examples` span the rows.

    It draws at most `max_positives` of the examples, and `_OTHERS` other images for each. The drawn images are weighted
    so that they stand for those that were left out.
    """
    counts, room = np.zeros(len(training.rows)), min(int(examples.sum()), training.recipe.max_positives)
    for kind, limit in (examples, room), (~examples & training.sampled, _OTHERS * room):
        drawn = training.rng.permutation(np.flatnonzero(kind))[:limit]
        counts[drawn] = training.weights(examples)[kind].sum() / max(len(drawn), 1)
    rows, folds = training.rows[counts > 0], range(training.recipe.folds)
    kernel = training.collection.derived(principal_kernel).whitened(room)
    points = np.column_stack([kernel.embed(rows) * np.float32(PICTURE_SPREAD), np.ones(len(rows), dtype=np.float32)])
    kept = np.array([training.folds[rows] != fold for fold in (*folds, -1)])
    fits = offset_regression(
        points, training.prior_odds(examples), training.support(examples)[counts > 0], kept * counts[counts > 0]
    )
    *rests, whole = fits[:, :-1].astype(np.float32)
    return _cross_fitted(training, kernel, whole, dict(enumerate(rests)), rows[~examples[counts > 0]])


def ridge_scorer(training: TrainingSet, examples: Mask) -> SourceScorer:
    """A ridge regression on all the images, with one group held out at a time. `examples` span the collection."""
    return _standardised(training, *training.collection.derived(Ridge).fit(examples, training.rows))


def _cross_fitted(
    training: TrainingSet, kernel: Kernel, whole: Floats, rests: dict[int, Floats], negatives: Ints
) -> SourceScorer:
    """The scorer of the function `whole`, which learned from all the images.

    `rests` has for each fold the function that learned without that fold, and that gives the fold's held-out scores.
    """
    scores, *fold_scores = kernel.score([whole, *rests.values()], training.rows)
    held_out = np.zeros(len(training.rows))
    for fold, values in zip(rests, fold_scores, strict=True):
        mean, spread = moments(values[training.sampled])
        inside = training.folds[training.rows] == fold
        held_out[inside] = (values[inside] - mean) / spread
    mean, spread = moments(scores[training.sampled])
    return SourceScorer(kernel.export(whole / spread, -mean / spread), held_out, negatives)


def name_scorers(training: TrainingSet, names: Names) -> dict[str, SourceScorer]:
    """What the bare name and its phrases say. Neither sees any example, so their scores need no holding out.

    A text can only be compared with the image-text model's part of the features. To use the other features too, a
    discriminant is learned from the images that the phrases rank highest, or the name if there are no phrases, and is
    added to that scorer. Its weight falls from 3 to 0.4 as examples add up, and is less in a small collection.
    """
    collection, images = training.collection, len(training.collection.sample)
    texts = {"name": names.vectors[training.tag]}
    if names.scenes is not None and names.scenes[training.tag].any():
        texts["scene"] = names.scenes[training.tag]
    scorers = {
        source: _standardised(training, Part(text, 0), scores)
        for (source, text), scores in zip(texts.items(), cosines(training, *texts.values()), strict=True)
    }
    last = list(scorers)[-1]
    part, scores = scorers[last].part, scorers[last].held_out
    if (best := training.sampled & (scores > 1)).any():
        kernel = collection.derived(principal_kernel).whitened()
        direction = kernel.discriminant(training.rows[best], scores[best] - 1)
        learned = kernel.score([direction], training.rows)[0]
        weight = max(9 / (3 + training.count), 0.4) * images / (images + 300)
        share = weight / moments(learned[training.sampled])[1]
        extra = kernel.export(direction * share, 0)
        joined = Part(part.values + extra.values, part.bias + extra.bias)
        scorers[last] = _standardised(training, joined, scores + learned * share)
    return scorers


def cosines(training: TrainingSet, *texts: Floats) -> Floats:
    """The cosine of each text with each of the training's images: (texts, rows)."""
    scores: Floats = dots(training.collection.vectors, training.rows, np.array(texts, dtype=np.float32))
    return scores


def _standardised(training: TrainingSet, part: Part, scores: Floats) -> SourceScorer:
    mean, spread = moments(scores[training.sampled])
    return SourceScorer(
        Part(part.values / spread, (part.bias - mean) / spread), (scores - mean) / spread, training.rows[:0]
    )

"""Scores of a trial's images by models that are trained for the occasion, without those images."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from tagrel_index.arrays import Floats, Mask
from tagrel_index.evaluation.trial import Split, Trial
from tagrel_index.evidence.collection import Collection
from tagrel_index.learning.bootstrap.ensemble import negative_bootstrap
from tagrel_index.learning.bootstrap.kernels import IntersectionKernel, LinearKernel
from tagrel_index.learning.one_tag.training_set import TrainingSet
from tagrel_index.learning.recipe import Recipe
from tagrel_index.learning.training import NotLearnable, learn_tag
from tagrel_index.scoring.model import Sigmoid, TagModel, TagProfile
from tagrel_index.scoring.scorer import Scorer, Scores

DEVELOPMENT_IMAGES = 1000


def _unjudged(collection: Collection) -> Collection:
    return collection if collection.judgments is None else replace(collection, judgments=None)


def ensemble_scores(trial: Trial, recipe: Recipe) -> Floats:
    """(images, concepts): the sum of each source's ensemble, with no judgments, calibration or names.

    A tag that cannot be learned scores every image the same.
    """
    scores = np.zeros(trial.truth.shape)
    as_is = Sigmoid(1, 0)
    for split in trial.splits:
        training = _unjudged(split.training)
        grid = training.grid if recipe.kernel == "intersection" else None
        kernel = IntersectionKernel(training.vectors, grid) if grid else LinearKernel(training.vectors)
        for concept, tag in enumerate(trial.columns):
            training_set = TrainingSet(training, tag, recipe)
            for examples in map(training_set.examples, training_set.positives):
                if examples.trainable:
                    ensemble = negative_bootstrap(kernel, examples, recipe, training_set.rng)
                    part = kernel.export(ensemble.function, ensemble.bias)
                    model = TagModel(TagProfile(training.tags[tag]), (part,), as_is, as_is)
                    scores[split.tested, concept] += Scorer([model], training.grid).score(split.vectors).score[:, 0]
    return scores


def relearn(split: Split, columns: list[int], recipe: Recipe) -> tuple[Scores, list[TagProfile]]:
    """Whole models, as the service trains them. A tag that cannot be learned scores 0 and is never chosen."""
    values = np.zeros((3, len(split.tested), len(columns)), dtype=np.float32)
    profiles = [TagProfile(split.training.tags[tag], visual=False) for tag in columns]
    for concept, tag in enumerate(columns):
        try:
            model = learn_tag(split.training, tag, recipe).model
        except NotLearnable:
            continue
        scores = Scorer([model], split.training.grid).score(split.vectors, windows=split.windows)
        values[:, :, concept] = scores.score[:, 0], scores.probability[:, 0], scores.owner_chance[:, 0]
        profiles[concept] = model.profile
    return Scores(*values), profiles


def with_development_set(trial: Trial) -> tuple[Trial, Mask]:
    """The trial with the judgments that the adaptive selectors need, and a mask of the images that were used for them.

    If no concept has judgments, some are made from the truth. A third of the images, 1,000 at most, are judged on every
    second concept, and are no longer tested. That is the setting of Li et al. (2014), in which half of the concepts are
    seen and half are novel.
    """
    collection = trial.collection
    lent = np.zeros(len(trial.rows), dtype=bool)
    if any(len(collection.judged(tag)[0]) for tag in trial.columns):
        return trial, lent
    # The truth of a file does not say which of its parts shows a concept.
    alone = np.flatnonzero(np.bincount(trial.places)[trial.places] == 1)
    lent[np.random.default_rng(trial.recipe.seed).permutation(alone)[: min(len(alone) // 3, DEVELOPMENT_IMAGES)]] = 1
    images, concepts = np.nonzero(lent[:, None] & (trial.truth >= 0) & (np.arange(len(trial.columns)) % 2 == 0))
    judgments = sparse.csc_array(
        (2.0 * trial.truth[images, concepts] - 1, (trial.rows[images], np.array(trial.columns)[concepts])),
        shape=(len(collection.vectors), len(collection.tags)),
    )
    live = Scores(trial.scores.score[~lent], trial.scores.probability[~lent], trial.scores.owner_chance[~lent])
    collection = replace(collection, judgments=judgments)
    tested = replace(trial, truth=trial.truth[~lent], scores=live, rows=trial.rows[~lent], wholes=trial.places[~lent])
    return replace(tested, collection=collection), lent

"""The methods that Li and Snoek (2013) compare with, and a tuned logistic regression.

Each gives scores of shape (the trial's images, concepts). None of them sees a judgment.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics.pairwise import euclidean_distances

from tagrel_index.arrays import Floats, Ints
from tagrel_index.evaluation.retraining import ensemble_scores
from tagrel_index.evaluation.trial import Trial
from tagrel_index.evidence.collection import column
from tagrel_index.evidence.semantic import Context, owner_tags_by_image, semantic_field
from tagrel_index.evidence.voting import neighbour_votes
from tagrel_index.learning.recipe import PRESETS

Method = Callable[[Trial], Floats]

DENSITY_IMAGES = 500
REGRESSION_IMAGES = 4000  # of each class
REGRESSION_COSTS = (0.01, 0.1, 1.0, 10.0)


def tag_position(trial: Trial) -> Floats:
    """1 - i / n for the tag at place i, counted from 0, of an image's n tags."""
    written = trial.collection.derived(owner_tags_by_image)[trial.rows]
    return _by_place(trial, written.indptr, written.indices, -written.data)


def tag_ranking(trial: Trial) -> Floats:
    """An image's tags, reordered by how dense each tag's images lie around it and by a random walk among them."""
    collection = trial.collection
    written = collection.derived(owner_tags_by_image)[trial.rows]
    images = np.repeat(np.arange(len(trial.rows)), np.diff(written.indptr))
    wanted = np.any(trial.tagged, axis=1)[images]
    random = np.random.default_rng(trial.recipe.seed)
    some = collection.vectors[random.permutation(collection.sample)[:DENSITY_IMAGES]]
    bandwidth = euclidean_distances(some).mean() or 1.0

    density = np.zeros(len(images))
    # For each (image, tag) entry: the similarity of that tag to each of the image's tags.
    similarity = {}
    for tag in np.unique(written.indices[wanted]):
        entries = np.flatnonzero(wanted & (written.indices == tag))
        rows = trial.rows[images[entries]]
        others = np.intersect1d(column(collection.evidence["owner"], tag)[0], collection.sample)
        others = random.permutation(others)[:DENSITY_IMAGES]
        if len(others):
            squares = euclidean_distances(collection.vectors[rows], collection.vectors[others], squared=True)
            counted = rows[:, None] != others
            density[entries] = (np.exp(-squares / bandwidth**2) * counted).sum(1) / np.maximum(counted.sum(1), 1)
        context = collection.derived(Context).similarity(tag)
        for entry in entries:
            similarity[entry] = context[
                written.indices[written.indptr[images[entry]] : written.indptr[images[entry] + 1]]
            ]
    for image in np.unique(images[wanted]):
        entries = np.arange(*written.indptr[image : image + 2])
        density[entries] = random_walk(density[entries], np.array([similarity[entry] for entry in entries]))
    return _by_place(trial, written.indptr, written.indices, density)


def random_walk(start: Floats, similarity: Floats, alpha: float = 0.5) -> Floats:
    """The r for which r = alpha r P + (1 - alpha) start, where P is `similarity` with each row scaled to sum to 1."""
    steps = similarity / similarity.sum(axis=1, keepdims=True)
    return np.linalg.solve(np.eye(len(start)) - alpha * steps.T, (1 - alpha) * start)


def _by_place(trial: Trial, starts: Ints, tags: Ints, priority: Floats) -> Floats:
    concepts = {tag: number for number, tag in enumerate(trial.columns)}
    scores = np.zeros(trial.truth.shape)
    for image in range(len(scores)):
        span = slice(starts[image], starts[image + 1])
        ordered = tags[span][np.argsort(-priority[span], kind="stable")]
        for place, tag in enumerate(ordered.tolist()):
            if tag in concepts:
                scores[image, concepts[tag]] = 1 - place / len(ordered)
    return scores


def semantic(trial: Trial) -> Floats:
    scores = np.zeros(trial.truth.shape)
    for concept, tag in enumerate(trial.columns):
        tagged = trial.tagged[:, concept]
        scores[tagged, concept] = semantic_field(trial.collection, tag, trial.rows[tagged])
    return scores


def voting(trial: Trial) -> Floats:
    collection = trial.collection
    votes = (neighbour_votes(collection, column(collection.presence, tag)[0])[trial.rows] for tag in trial.columns)
    return np.column_stack(list(votes))


def linear_svm(trial: Trial) -> Floats:
    """One SVM, on tagged images as they come and as many random negatives."""
    recipe = replace(PRESETS["paper2013"], kernel="linear", positives="random", rounds=1, seed=trial.recipe.seed)
    return ensemble_scores(trial, recipe)


def logistic_regression(trial: Trial) -> Floats:
    """One against the rest, with balanced classes, and C chosen for each tag by cross-validation on its evidence."""
    random = np.random.default_rng(trial.recipe.seed)
    scores = np.zeros(trial.truth.shape)
    for split in trial.splits:
        training = split.training
        some = training.vectors[random.permutation(training.sample)[:REGRESSION_IMAGES]]
        centre, spread = some.mean(axis=0), np.sqrt(some.var(axis=0).sum()) or 1
        for concept, tag in enumerate(trial.columns):
            examples = column(training.presence, tag)[0]
            classes = [
                random.permutation(rows)[:REGRESSION_IMAGES]
                for rows in (np.setdiff1d(training.sample, examples), examples)
            ]
            sizes = [len(rows) for rows in classes]
            if not min(sizes):
                continue
            regression = LogisticRegression(class_weight="balanced", max_iter=1000)
            if min(sizes) >= 3:
                regression = LogisticRegressionCV(
                    Cs=REGRESSION_COSTS,
                    l1_ratios=(0,),
                    cv=3,
                    scoring="roc_auc",
                    class_weight="balanced",
                    max_iter=1000,
                    use_legacy_attributes=False,
                )
            regression.fit((training.vectors[np.concatenate(classes)] - centre) / spread, np.repeat([0, 1], sizes))
            usual, found = (regression.decision_function((x - centre) / spread) for x in (some, split.vectors))
            scores[split.tested, concept] = (found - usual.mean()) / (usual.std() or 1)
    return scores


FROM_TAGS: dict[str, Method] = {"tag position": tag_position, "tag ranking": tag_ranking, "semantic field": semantic}
"""These can only rank the images that carry the tag."""

FROM_PIXELS: dict[str, Method] = {
    "neighbour voting": voting,
    "linear SVM": linear_svm,
    "logistic regression": logistic_regression,
    "2013 recipe": lambda trial: ensemble_scores(trial, replace(PRESETS["paper2013"], seed=trial.recipe.seed)),
}

"""What tagrel has to beat: scikit-learn's logistic regression, and the same after cleanlab."""

import warnings
from dataclasses import replace
from functools import cache

import numpy as np
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from benchmarks.measures import Answers, mean_ap
from tagrel_index.learning.recipe import SUSPECT_BELOW
from tagrel_index.learning.scorers.calibration import f_threshold

COSTS = (0.03, 0.1, 0.3, 1, 3, 15, 75, 375)
FOLDS = 4


def baselines(data, seed):
    """Logistic regression on 384 principal axes, and the same without the labels that cleanlab doubts.

    A field is one softmax over the images that have a value. The cost is the one that does best on the uploads, which
    favours the baselines. A free tag is given from the probability that has the best held-out F1 on the given tags.
    """
    from cleanlab.filter import find_label_issues

    axes = PCA(min(384, len(data.truth)), random_state=seed).fit(data.collection.vectors)
    known, uploads, given = axes.transform(data.collection.vectors), axes.transform(data.uploads), data.given
    problems = [_Problem(known, given, places) for places in data.fields or np.arange(given.shape[1])[:, None]]

    def predicted(cost, kept):
        probability = np.zeros(data.uploads_truth.shape)
        for problem, own in zip(problems, kept, strict=True):
            probability[:, problem.places] = problem.predict(cost, own, uploads)[:, : len(problem.places)]
        return probability

    tried = cache(lambda cost: predicted(cost, [problem.everything for problem in problems]))
    cost = _best_cost(lambda cost: mean_ap(tried(cost), data.uploads_truth))

    held_out, correction = np.zeros(given.shape), np.full(given.shape, -1)
    doubted, kept = np.zeros(given.shape, dtype=bool), []
    for problem in problems:
        chances, cells = problem.held_out(cost, np.random.default_rng(seed)), np.ix_(problem.rows, problem.places)
        issues = find_label_issues(problem.labels, chances, n_jobs=1)
        kept.append(~issues)
        held_out[cells], doubted[cells] = chances[:, : len(problem.places)], issues[:, None]
        if data.fields:
            correction[cells] = problem.places[chances.argmax(axis=1), None]
    correction[correction == np.arange(given.shape[1])] = -1

    def chosen(probability):
        picked = probability >= (np.inf if data.fields else f_threshold(held_out.ravel(), given.ravel()))
        for field in map(np.array, data.fields):
            picked[np.arange(len(picked)), field[probability[:, field].argmax(axis=1)]] = True
        return picked

    plain, cleaned = tried(cost), predicted(cost, kept)
    regression = Answers(plain, plain, chosen(plain), held_out, held_out < SUSPECT_BELOW, correction)
    cleanlab = replace(regression, score=cleaned, probability=cleaned, chosen=chosen(cleaned), suspect=doubted)
    return {"regression": regression, "cleanlab": cleanlab}


def _best_cost(quality):
    """Walk along `COSTS` from the middle, for as long as the quality rises."""
    place = len(COSTS) // 2
    for step in 1, -1:
        while 0 <= place + step < len(COSTS) and quality(COSTS[place + step]) > quality(COSTS[place]):
            place += step
    return COSTS[place]


class _Problem:
    """One classifier's labels: the value of a field, or for a free tag 0 where it is given and 1 where it is not."""

    def __init__(self, vectors, given, places):
        self.places, own = np.array(places), given[:, places]
        if len(places) == 1:
            own = np.column_stack([own, ~own])
        self.rows, self.classes = np.flatnonzero(own.any(axis=1)), own.shape[1]
        self.vectors, self.labels = vectors[self.rows], own[self.rows].argmax(axis=1)
        self.everything = np.ones(len(self.rows), dtype=bool)

    def predict(self, cost, kept, vectors):
        chances, seen = np.zeros((len(vectors), self.classes)), np.unique(self.labels[kept])
        if len(seen) == 1:
            chances[:, seen] = 1
            return chances
        with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
            fit = LogisticRegression(C=cost, max_iter=300).fit(self.vectors[kept], self.labels[kept])
        chances[:, seen] = fit.predict_proba(vectors)
        return chances

    def held_out(self, cost, rng):
        folds, chances = rng.permutation(len(self.rows)) % FOLDS, np.zeros((len(self.rows), self.classes))
        for fold in range(FOLDS):
            chances[folds == fold] = self.predict(cost, folds != fold, self.vectors[folds == fold])
        return chances

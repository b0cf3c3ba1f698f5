"""What tagrel has to beat: a ridge regression that also reads names, and a tuned logistic regression.

Both are told the fields. Their suspects are those that cleanlab finds from their held-out probabilities.
"""

import warnings
from functools import cache
from itertools import product

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from benchmarks.measures import Answers, mean_ap
from tagrel_index.learning.scorers.calibration import f_threshold, platt

PENALTIES = (0.1, 0.3, 1, 3, 10, 30, 100)
NAME_WEIGHTS = (0, 0.1, 0.2, 0.35, 0.5, 0.75, 1, 1.5, 2)
COSTS = (0.03, 0.1, 0.3, 1, 3, 15, 75, 375)
FOLDS = 4


def baselines(data, seed):
    given = data.given
    problems = [_Problem(given, places) for places in data.fields or np.arange(given.shape[1])[:, None]]
    return {"ridge": _ridge(data, problems), "regression": _regression(data, problems, seed)}


def ridge_scores(data):
    """Leave-one-out scores of the collection, and the uploads' scores.

    A score is a standardised ridge regression on all the axes, plus the standardised match with the tag's name and
    phrases. One penalty and one weight for the name serve all tags, chosen by the leave-one-out mAP on the given tags.
    """
    centre, names, given = data.collection.vectors.mean(axis=0), data.collection.names, data.given
    known, uploads = data.collection.vectors - centre, data.uploads - centre
    variances, axes = np.linalg.eigh(known.T @ known)
    points, new_points, targets = known @ axes, uploads @ axes, given - given.mean(axis=0, dtype=np.float32)
    texts = (names.vectors + names.scenes)[data.columns].T
    by_name = _standardised(known @ texts, uploads @ texts)

    @cache
    def by_examples(penalty):
        weights = points.T @ targets / (variances + penalty)[:, None]
        leverage = (np.square(points) @ (1 / (variances + penalty)) + 1 / len(points))[:, None]
        return _standardised((points @ weights - leverage * targets) / (1 - leverage), new_points @ weights)

    def scores(penalty, weight):
        return [own + weight * named for own, named in zip(by_examples(penalty), by_name, strict=True)]

    used = given.any(axis=0)
    choices = product(PENALTIES, NAME_WEIGHTS)
    return scores(*max(choices, key=lambda choice: mean_ap(scores(*choice)[0][:, used], given[:, used])))


def _standardised(known, uploads):
    return [(scores - known.mean(axis=0)) / np.maximum(known.std(axis=0), 1e-9) for scores in (known, uploads)]


def _ridge(data, problems):
    held_out, scores = ridge_scores(data)
    chances, probability = [], np.zeros(scores.shape)
    for problem in problems:
        own = held_out[np.ix_(problem.rows, problem.places)]
        calibrated = problem.calibration(own)
        chances.append(calibrated(own))
        probability[:, problem.places] = calibrated(scores[:, problem.places])[:, : len(problem.places)]
    # The values of a field are ranked by their softmax, which knows of their rivals.
    return _answers(data, problems, chances, probability, probability if data.fields else scores)


def _regression(data, problems, seed):
    """It sees 384 principal axes. Its cost is the one that does best on the uploads, which favours it."""
    axes = PCA(min(384, len(data.truth)), random_state=seed).fit(data.collection.vectors)
    known, uploads = axes.transform(data.collection.vectors), axes.transform(data.uploads)

    @cache
    def predicted(cost):
        probability = np.zeros(data.uploads_truth.shape)
        for problem in problems:
            chances = problem.regression(cost, known, slice(None), uploads)
            probability[:, problem.places] = chances[:, : len(problem.places)]
        return probability

    cost = _best_cost(lambda cost: mean_ap(predicted(cost), data.uploads_truth))
    chances = [problem.held_out(cost, known, np.random.default_rng(seed)) for problem in problems]
    return _answers(data, problems, chances, predicted(cost), predicted(cost))


def _best_cost(quality):
    """Walk along `COSTS` from the middle, for as long as the quality rises."""
    place = len(COSTS) // 2
    for step in 1, -1:
        while 0 <= place + step < len(COSTS) and quality(COSTS[place + step]) > quality(COSTS[place]):
            place += step
    return COSTS[place]


def _answers(data, problems, chances, probability, scores):
    """A field gives its likeliest value. A free tag is given from the probability that has the best held-out F1."""
    from cleanlab.filter import find_label_issues

    given = data.given
    held_out, doubted, correction = np.zeros(given.shape), np.zeros(given.shape, dtype=bool), np.full(given.shape, -1)
    for problem, own in zip(problems, chances, strict=True):
        cells = np.ix_(problem.rows, problem.places)
        held_out[cells] = own[:, : len(problem.places)]
        doubted[cells] = find_label_issues(problem.labels, own, n_jobs=1)[:, None]
        if data.fields:
            correction[cells] = problem.places[own.argmax(axis=1), None]
    correction[correction == np.arange(given.shape[1])] = -1

    chosen = probability >= (np.inf if data.fields else f_threshold(held_out.ravel(), given.ravel()))
    for field in map(np.array, data.fields):
        chosen[np.arange(len(chosen)), field[probability[:, field].argmax(axis=1)]] = True
    return Answers(scores, probability, chosen, held_out, doubted, correction)


class _Problem:
    """One classifier's labels: the value of a field, or for a free tag 0 where it is given and 1 where it is not."""

    def __init__(self, given, places):
        self.places, own = np.array(places), given[:, places]
        if len(places) == 1:
            own = np.column_stack([own, ~own])
        self.rows, self.classes = np.flatnonzero(own.any(axis=1)), own.shape[1]
        self.labels = own[self.rows].argmax(axis=1)

    def calibration(self, held_out):
        """The map from scores to the classes' chances: Platt's for a free tag, and a fitted softmax for a field."""
        if len(self.places) == 1:
            sigmoid = platt(held_out[:, 0], self.labels == 0)
            return lambda scores: np.hstack([sigmoid(scores), 1 - sigmoid(scores)])
        usage, own = np.log1p(np.bincount(self.labels, minlength=self.classes)), np.eye(self.classes)[self.labels] > 0
        gain = minimize_scalar(lambda gain: -log_softmax(gain * held_out + usage, axis=1)[own].sum(), bounds=(0, 20)).x
        return lambda scores: softmax(gain * scores + usage, axis=1)

    def regression(self, cost, known, kept, vectors):
        chances, seen = np.zeros((len(vectors), self.classes)), np.unique(self.labels[kept])
        if len(seen) == 1:
            chances[:, seen] = 1
            return chances
        with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
            fit = LogisticRegression(C=cost, max_iter=300).fit(known[self.rows[kept]], self.labels[kept])
        chances[:, seen] = fit.predict_proba(vectors)
        return chances

    def held_out(self, cost, known, rng):
        folds, chances = rng.permutation(len(self.rows)) % FOLDS, np.zeros((len(self.rows), self.classes))
        for fold in range(FOLDS):
            chances[folds == fold] = self.regression(cost, known, folds != fold, known[self.rows[folds == fold]])
        return chances

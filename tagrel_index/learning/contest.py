"""A field's values, learned together: one linear scorer for each, and one for having no value.

The scorers are a linear discriminant of the pictures, and the values' names, weighed on held-out folds under a model of
how values get written (`slips`). It is all done twice. The second time, each image counts for the values that it
probably has, so a wrong value does little harm and a blank image helps.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.special import softmax

from tagrel_index.arrays import Floats, Ints, Mask
from tagrel_index.evidence.collection import Collection
from tagrel_index.evidence.sources import fold_groups
from tagrel_index.evidence.tagging import Tagging
from tagrel_index.learning.calibration import VERDICT_ODDS, auc
from tagrel_index.learning.kinship import principal_kernel
from tagrel_index.learning.recipe import Recipe
from tagrel_index.learning.slips import Testimony, weigh
from tagrel_index.scoring.model import Part

_FOLDS = 5
_SHRINKAGE = 0.5  # of the mean variance, added along every axis of the scatter within the values
_CELLS = 400_000  # images times values that are worked on at once, which bounds the cost of a large field


class Softmax:
    """Logits (n, classes), from which one class's log-odds cost no more to read when there are many."""

    def __init__(self, logits: Floats) -> None:
        self.logits, self._log_totals = logits, np.logaddexp.reduce(logits, axis=1)

    def probabilities(self, rows: Ints) -> Floats:
        probabilities: Floats = np.exp(self.logits[rows] - self._log_totals[rows, None])
        return probabilities

    def odds(self, place: int) -> Floats:
        """(n,). Where the class leads, its probability may round to 1, so there the others are added up afresh."""
        log_share = (self.logits[:, place] - self._log_totals).astype(np.float64)
        leads = log_share > -1
        odds: Floats = log_share - np.log1p(-np.exp(np.minimum(log_share, -1)))
        others = np.delete(self.logits[leads], place, axis=1)
        odds[leads] = self.logits[leads, place] - np.logaddexp.reduce(others, axis=1)
        return odds


@dataclass
class Contest:
    """Arrays have a column for each of `values`, and a last one for having none."""

    values: list[int]
    weights: Floats
    """(d, values + 1). With `biases`, they give logits whose softmax is the probability."""
    biases: Floats
    pictured: Softmax
    """Those logits, held out."""
    testified: Softmax
    """The same, once each image's own evidence and judgments are counted."""
    has_value: Mask
    """(n,): the images that were given one of the values."""
    quality: float
    """The held-out AUC of the given pairs against all others, as a mean over the values by their images."""
    name_share: float
    """How much of the logits' spread is the names'."""
    tagging: Tagging

    def own(self, place: int, rows: Ints) -> tuple[Part, Floats]:
        """One value's logit, as a part and held out."""
        return Part(self.weights[:, place], float(self.biases[place])), self.pictured.logits[rows, place]

    def claim(self, place: int) -> Part:
        """The log-odds of one value against none."""
        return Part(self.weights[:, place] - self.weights[:, -1], float(self.biases[place] - self.biases[-1]))


def contest_of(collection: Collection, field: str, recipe: Recipe) -> Contest | None:
    """The contest of the field's learnable values, worked out once. None if there are not two of them."""
    return collection.derived(_contest, field, recipe.min_examples, recipe.use_names, recipe.seed)


def _contest(collection: Collection, field: str, min_examples: int, use_names: bool, seed: int) -> Contest | None:
    names = collection.names if use_names else None
    values, accepted, rejected = _contestants(collection, field, min_examples, bool(names))
    if len(values) < 2:
        return None
    testimony = _testimony(collection, values, accepted, rejected)
    rng = np.random.default_rng(seed % 2**64)
    groups = collection.derived(fold_groups)
    folds = rng.permutation(len(groups))[groups] % _FOLDS
    fitted = np.sort(rng.permutation(collection.sample)[: max(_CELLS // len(values), 1000)])

    texts = [matrix for matrix in (names.vectors, names.scenes) if matrix is not None] if names else []
    centre = collection.vectors.mean(axis=0, dtype=np.float64).astype(np.float32)
    text_weights = [np.pad(matrix[values].T.astype(np.float32), ((0, 0), (0, 1))) for matrix in texts]
    strangeness = collection.derived(_strangeness)
    discriminant = _Discriminant(collection, folds)
    is_none = np.arange(len(values) + 1) == len(values)

    shares = _first_shares(testimony)
    given = shares[:, :-1] > 0
    usage = np.log(shares[collection.sample, :-1].sum(axis=0) + 1)
    usage = np.append(usage - usage.mean(), 0).astype(np.float32)
    offsets = np.outer(collection.vectors[fitted] @ strangeness.values + strangeness.bias, is_none)
    read = [(collection.vectors[fitted] - centre) @ matrix for matrix in text_weights]
    for _ in range(2):
        pictures, picture_biases, held_out = discriminant.fit(shares)
        seen = held_out[fitted]
        scores = np.array([seen * ~is_none, seen * is_none, np.broadcast_to(usage, seen.shape), *read])
        (for_values, for_none, for_usage, *for_texts), biases, habits = weigh(scores, offsets, testimony, fitted)

        gains = np.where(is_none, for_none, for_values).astype(np.float32)
        others = np.outer(strangeness.values, is_none)
        biases = biases + for_usage * usage + strangeness.bias * is_none
        for weight, matrix in zip(for_texts, text_weights, strict=True):
            others += np.float32(weight) * matrix
            biases -= weight * (centre @ matrix)
        logits = held_out * gains + collection.vectors @ others + biases.astype(np.float32)
        testified = Softmax(_testified(logits, testimony, habits))
        shares = testified.probabilities(np.arange(len(logits)))
        testimony.look_alikes = _look_alikes(logits[fitted, :-1])

    name_spread = float(np.std(sum(weight * matrix for weight, matrix in zip(for_texts, read, strict=True))))
    return Contest(
        values,
        pictures * gains + others,
        picture_biases * gains + biases,
        Softmax(logits),
        testified,
        np.asarray(given.any(axis=1)),
        _quality(softmax(logits[fitted], axis=1), given[fitted]),
        name_spread / (name_spread + float(for_values * seen.std()) or 1),
        _tagging(testimony, shares, collection.sample),
    )


def _contestants(collection: Collection, field: str, least: int, named: bool) -> tuple[list[int], Mask, Mask]:
    """The values with enough examples, or with a name and one example; and (n, values) of their yeses and noes."""
    listed = np.array(collection.families.values[field])
    accepted, rejected = np.zeros((2, len(collection.vectors), len(listed)), dtype=bool)
    for place, value in enumerate(listed.tolist()):
        rows, verdicts = collection.judged(value)
        accepted[rows, place], rejected[rows, place] = verdicts, ~verdicts
    carrying = collection.presence[:, listed].astype(bool).toarray()
    counts = ((carrying | accepted) & ~rejected).sum(axis=0)
    has_name = collection.names.vectors[listed].any(axis=1) if named and collection.names else False
    kept = counts >= np.where(has_name, 1, max(least, 1))
    return listed[kept].tolist(), accepted[:, kept], rejected[:, kept]


def _testimony(collection: Collection, values: list[int], accepted: Mask, rejected: Mask) -> Testimony:
    given = []
    for source, matrix in sorted(collection.evidence.items()):
        # An owner tag's value is its place in a list. Any other source's is a strength.
        strengths = (
            abs(matrix[:, values].astype(bool if source == "owner" else np.float32)).astype(np.float32).toarray()
        )
        if strengths.any():
            given.append(strengths / np.maximum(strengths.sum(axis=1, keepdims=True), np.float32(1e-30)))
    # A judgment outranks the evidence, so a judged image's own values are set aside where they differ.
    judged = np.ones((len(accepted), len(values) + 1), dtype=np.float32)
    judged[accepted.any(axis=1)] = 1 / VERDICT_ODDS**2 / len(values)
    judged[:, :-1][rejected & ~accepted.any(axis=1, keepdims=True)] = 1 / VERDICT_ODDS**2
    judged[:, :-1][accepted] = 1
    return Testimony(given, judged, np.full((len(values), len(values)), 1 / len(values), dtype=np.float32))


def _first_shares(testimony: Testimony) -> Floats:
    """(n, values + 1): each image counts for the values that it was given, and for none if it was given none."""
    allowed = testimony.judged[:, :-1] == 1
    accepted = allowed & (testimony.judged[:, -1:] < 1)
    given = np.where(accepted.any(axis=1, keepdims=True), accepted, sum(testimony.given) * allowed)
    shares = np.column_stack([given, ~given.any(axis=1)]).astype(np.float32)
    shares /= shares.sum(axis=1, keepdims=True)
    return shares


def _testified(logits: Floats, testimony: Testimony, habits: Floats) -> Floats:
    testified = np.empty_like(logits)
    for rows in np.array_split(np.arange(len(logits)), logits.size // _CELLS + 1):
        testified[rows] = logits[rows] + np.log(testimony.likelihood(rows, habits) + 1e-35)
    return testified


def _quality(probabilities: Floats, given: Mask) -> float:
    counts = given.sum(axis=0)
    measurable = np.flatnonzero((counts > 0) & (counts < len(given)))
    aucs = [auc(probabilities[:, place], given[:, place]) for place in measurable]
    return float(np.average(aucs, weights=counts[measurable])) if aucs else 0.5


def _look_alikes(logits: Floats) -> Floats:
    """(values, values): which other values the images of each one resemble."""
    resemblance = softmax(logits, axis=1).T @ softmax(logits / 2, axis=1) + 1e-12
    np.fill_diagonal(resemblance, 0)
    look_alikes: Floats = resemblance / resemblance.sum(axis=1, keepdims=True)
    return look_alikes


def _tagging(testimony: Testimony, posterior: Floats, sample: Ints) -> Tagging:
    written = np.asarray(sum(testimony.given, np.zeros_like(posterior[:, :-1])))[sample] > 0
    truth = posterior[sample, :-1]
    right, examples = float(truth[written].sum()), int(written.sum())
    return Tagging(right / max(float(truth.sum()), 1e-9), 1 - right / max(examples, 1), examples=examples)


def _strangeness(collection: Collection) -> Part:
    """How far a picture is from the collection as a whole, in standard deviations. It adds to the logit of none.

    Nothing in a shoe shop says what a photo of a dog should get. But all of its pictures share a part of their vectors,
    which a foreign picture lacks.
    """
    direction = -collection.derived(principal_kernel).steadiest(4 / len(collection.vectors))
    scores = collection.vectors @ direction
    spread = float(scores.std(dtype=np.float64))
    scale = 1 / spread if spread > 1e-6 * np.abs(scores).max() else 0.0
    return Part(direction * scale, -float(scores.mean(dtype=np.float64)) * scale)


class _Discriminant:
    """Linear discriminant analysis on the principal axes, for images that count for several classes in shares."""

    def __init__(self, collection: Collection, folds: Ints) -> None:
        self._kernel = collection.derived(principal_kernel)
        self._rows = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
        self._points = [self._kernel.embed(rows) for rows in self._rows]
        self._scatters = np.array([points.T @ points for points in self._points], dtype=np.float64)

    def fit(self, shares: Floats) -> tuple[Floats, Floats, Floats]:
        """Weights (d, classes) and biases from all the images, and logits (n, classes) without each image's fold."""
        counts = np.array([shares[rows].sum(axis=0) for rows in self._rows], dtype=np.float64)
        sums = np.array([shares[rows].T @ points for rows, points in zip(self._rows, self._points, strict=True)])
        count, total, scatter = counts.sum(axis=0), sums.sum(axis=0, dtype=np.float64), self._scatters.sum(axis=0)
        held_out = np.empty_like(shares)
        for fold, rows in enumerate(self._rows):
            functions, biases = _solve(count - counts[fold], total - sums[fold], scatter - self._scatters[fold])
            held_out[rows] = self._points[fold] @ functions.T + biases
        parts = [self._kernel.export(*pair) for pair in zip(*_solve(count, total, scatter), strict=True)]
        return np.array([part.values for part in parts]).T, np.array([part.bias for part in parts]), held_out


def _solve(counts: Floats, sums: Floats, scatter: Floats) -> tuple[Floats, Floats]:
    """Each class's function (classes, axes) and bias, from its size and its points' sum, and all points' scatter."""
    means = sums / (counts[:, None] + 0.5)  # half an ordinary image joins each class, so that an empty one has a mean
    within = (scatter - means.T @ (means * counts[:, None])) / max(counts.sum(), 1)
    within += np.eye(len(within)) * (_SHRINKAGE * np.trace(within) / len(within) + 1e-6)
    functions = linalg.cho_solve(linalg.cho_factor(within), means.T).T
    return functions.astype(np.float32), (-(functions * means).sum(axis=1) / 2).astype(np.float32)

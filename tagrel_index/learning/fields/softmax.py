"""Learning all the values of a field together: one linear scorer for each value, and one for having no value.

A value's scorer adds up three things: a discriminant of the pictures, the likeness to the value's name, and how common
the value is. Their weights are fitted on held-out folds, under the model of learning/reports.py.

The fit takes two passes or more. In the first, each image counts for the values that it was given. Later, it counts
for those that the pass before found probable. So a wrong value does little harm, and a blank image helps too.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from tagrel_index.arrays import Floats, Ints, Mask
from tagrel_index.evidence.collection import Collection, Names, column
from tagrel_index.evidence.sources import fold_groups
from tagrel_index.evidence.tagging import Tagging
from tagrel_index.learning.bootstrap.related_tags import principal_kernel
from tagrel_index.learning.fields.softmax_weights import fit_weights
from tagrel_index.learning.recipe import Recipe
from tagrel_index.learning.reports import BLUR, Reports
from tagrel_index.learning.scorers.calibration import auc
from tagrel_index.learning.scorers.discriminant import Discriminant
from tagrel_index.learning.scorers.ridge import PENALTY
from tagrel_index.scoring.model import Part

FOREIGN = 4.0
"""A picture that is this many standard deviations from its collection is as likely to have no value as to have one."""

WRONG_PER_PASS = 0.05
"""A further pass is made for each such share of wrong values."""
LOOK_ALIKE_IMAGES = 30
"""The resemblance of the values' pictures counts as this many mistakes, in learning which is mistaken for which."""

_AMPLE = 100  # images of one value
_MOST_PASSES = 8
_FOLDS = 5
_CELLS = 400_000  # images times values that are worked on at once, which bounds the cost of a large field


class Softmax:
    """Logits (n, classes) with their totals kept, so that reading one class stays cheap when there are many."""

    def __init__(self, logits: Floats) -> None:
        self.logits, self._log_totals = logits, np.logaddexp.reduce(logits, axis=1)

    def probabilities(self, rows: Ints) -> Floats:
        probabilities: Floats = np.exp(self.logits[rows] - self._log_totals[rows, None])
        return probabilities

    def odds(self, place: int) -> Floats:
        """The log-odds (n,) of one class against all the others.

        Where the class leads, its probability may round to 1. For those rows the other classes are added up directly.
        """
        log_share = (self.logits[:, place] - self._log_totals).astype(np.float64)
        leads = log_share > -1
        odds: Floats = log_share - np.log1p(-np.exp(np.minimum(log_share, -1)))
        others = np.delete(self.logits[leads], place, axis=1)
        odds[leads] = self.logits[leads, place] - np.logaddexp.reduce(others, axis=1)
        return odds


@dataclass
class FieldModel:
    """Arrays have a column for each of `values`, and a last one for having none."""

    values: list[int]
    weights: Floats
    """(d, values + 1). With `biases`, they give logits whose softmax is the probability."""
    biases: Floats
    pictured: Softmax
    """Each image's logits from its picture alone, by scorers that were fitted without the image's fold."""
    posterior: Softmax
    """Those logits, updated with each image's own evidence and judgments."""
    reports: Reports
    exceptions: Floats
    """Each value's chance whatever the picture looks like. A watch is a winter item, yet some are sold for summer."""
    has_value: Mask
    """(n,): the images that were given one of the values."""
    quality: float
    """The held-out AUC of each value against its rivals, as a mean over the images that were given one."""
    name_share: float
    """The share of the logits' spread that comes from the values' names, rather than from the examples."""
    tagging: Tagging

    def own(self, place: int, rows: Ints) -> tuple[Part, Floats]:
        """One value's scorer as a part of a model, and its held-out logits on `rows`."""
        return Part(self.weights[:, place], float(self.biases[place])), self.pictured.logits[rows, place]

    def claim(self, place: int) -> Part:
        """The log-odds of one value against none."""
        return Part(self.weights[:, place] - self.weights[:, -1], float(self.biases[place] - self.biases[-1]))


def field_model_of(collection: Collection, field: str, recipe: Recipe) -> FieldModel | None:
    """The field model of the field's learnable values, which is worked out once for a collection.

    Returns None if fewer than two values can be learned, or if they have too few examples between them.
    """
    return collection.derived(_field_model, field, recipe.min_examples, recipe.use_names, recipe.seed)


def _field_model(
    collection: Collection, field: str, min_examples: int, use_names: bool, seed: int
) -> FieldModel | None:
    names = collection.names if use_names else None
    counts = {value: _count(collection, value) for value in collection.families.values[field]}
    values = [value for value, count in counts.items() if count >= max(min_examples, 1) or _named(names, value)]
    if len(values) < 2 or sum(counts[value] for value in values) < 2 * max(min_examples, 1):
        return None
    competitors = _Competitors(collection, values, names, np.random.default_rng(seed % 2**64))
    # In the first pass every blank image counts as having no value. The more images are blank, the more of them really
    # have some value, so the less that class is trusted to be one kind of picture.
    purity = np.where(competitors.is_none, max(1 - 2 * competitors.given[:, -1].mean(), 0), 1).astype(np.float32)
    model = competitors.field_model(competitors.given, purity, strangeness_gain=0.0)

    logits, fitted = model.pictured.logits, competitors.fitted
    lead_over_none = float(np.median(logits[model.has_value, :-1].max(axis=1) - logits[model.has_value, -1]))
    # Learning more from the model's own beliefs would merge a rare value into its common look-alike, or confirm the
    # guesses of poor pictures.
    is_sturdy = min(counts[value] for value in values) >= _AMPLE and model.quality >= Recipe().gate
    if is_sturdy:
        competitors.reports.appearances = logits[:, :-1]
    del logits  # for a large field, these arrays take tens of megabytes
    for passes in range(2, _MOST_PASSES + 1):
        shares = model.posterior.probabilities(np.arange(len(collection.vectors)))
        # Where few values are wrong, a count of them would mostly be a count of the model's own mistakes.
        confusions = shares[fitted, :-1].T @ competitors.given[fitted, :-1] * (passes > 2)
        competitors.reports.look_alikes = _look_alikes(model.pictured.logits[fitted, :-1], confusions)
        del model
        model = competitors.field_model(shares, np.ones_like(purity), max(lead_over_none, 0) / FOREIGN)
        if not is_sturdy or model.tagging.wrong < passes * WRONG_PER_PASS:
            break
    return model


def _count(collection: Collection, value: int) -> int:
    rows, verdicts = collection.judged(value)
    return len(np.union1d(np.setdiff1d(column(collection.presence, value)[0], rows), rows[verdicts]))


def _named(names: Names | None, value: int) -> bool:
    return names is not None and bool(names.vectors[value].any())


class _Competitors:
    """The values that compete, and the work that all passes share."""

    def __init__(self, collection: Collection, values: list[int], names: Names | None, rng: np.random.Generator):
        self.collection, self.values = collection, values
        self.reports = Reports.of(collection, values)
        self.given = self.reports.at_face_value()
        self.is_none = np.arange(len(values) + 1) == len(values)

        groups = collection.derived(fold_groups)
        self.folds = rng.permutation(groups.max() + 1)[groups] % _FOLDS
        by_fold = [np.flatnonzero(self.folds == fold) for fold in range(_FOLDS)]
        self.discriminant = Discriminant(collection.derived(principal_kernel), by_fold)
        self.fitted = np.sort(rng.permutation(collection.sample)[: max(_CELLS // len(values), 1000)])
        """The rows on which the scorers are weighed."""

        counts = np.array([self.given[np.intersect1d(rows, collection.sample)].sum(axis=0) for rows in by_fold])
        usage = np.log1p(np.vstack([counts.sum(axis=0) - counts, counts.sum(axis=0)]))
        self.usage = (usage - usage[:, :-1].mean(axis=1, keepdims=True)) * ~self.is_none
        """(folds + 1, values + 1): how common each value is without each fold, and then among all the images."""

        texts = [matrix for matrix in (names.vectors, names.scenes) if matrix is not None] if names else []
        self.centre = collection.vectors.mean(axis=0, dtype=np.float64).astype(np.float32)
        self.texts = [np.pad(matrix[values].T.astype(np.float32), ((0, 0), (0, 1))) for matrix in texts]
        self.name_scores = [(collection.vectors[self.fitted] - self.centre) @ text for text in self.texts]

    def field_model(self, shares: Floats, purity: Floats, strangeness_gain: float) -> FieldModel:
        """One pass, in which each image counts for the values by its `shares` (n, values + 1).

        `purity` is as in `Discriminant.fit`. The logit of having no value rises by `strangeness_gain` for each standard
        deviation by which a picture lies outside the collection.
        """
        vectors, fitted, is_none = self.collection.vectors, self.fitted, self.is_none
        pictures, picture_biases, held_out = self.discriminant.fit(shares, purity)
        strange = np.outer(self.collection.derived(_strangeness) * strangeness_gain, is_none)
        seen = held_out[fitted]
        scores = np.array([seen * ~is_none, seen * is_none, self.usage[self.folds[fitted]], *self.name_scores])
        weights, biases, rates = fit_weights(scores, (vectors[fitted] - self.centre) @ strange, self.reports, fitted)

        for_values, for_none, for_usage, *for_texts = weights.tolist()
        gains = np.where(is_none, for_none, for_values).astype(np.float32)
        unlearned = strange + sum(weight * text for weight, text in zip(for_texts, self.texts, strict=True))
        biases = (biases + for_usage * self.usage - self.centre @ unlearned).astype(np.float32)
        logits = held_out * gains + vectors @ unlearned + biases[self.folds]
        posterior = self._posterior(logits, rates)

        by_names = sum(weight * cosines for weight, cosines in zip(for_texts, self.name_scores, strict=True))
        name_spread = float(np.std(by_names))
        return FieldModel(
            self.values,
            weights=pictures * gains + unlearned,
            biases=picture_biases * gains + biases[-1],
            pictured=Softmax(logits),
            posterior=posterior,
            reports=self.reports,
            exceptions=_exceptions(softmax(logits[fitted], axis=1)),
            has_value=self.given[:, -1] == 0,
            quality=_quality(softmax(logits[fitted], axis=1), self.given[fitted, :-1] > 0),
            name_share=name_spread / (name_spread + for_values * float(seen.std()) or 1),
            tagging=self._tagging(posterior.probabilities(fitted)[:, :-1]),
        )

    def _posterior(self, logits: Floats, rates: Floats) -> Softmax:
        posterior = np.empty_like(logits)
        for rows in np.array_split(np.arange(len(logits)), logits.size // _CELLS + 1):
            posterior[rows] = logits[rows] + np.log(self.reports.likelihood(rows, rates) + 1e-35)
        return Softmax(posterior)

    def _tagging(self, truth: Floats) -> Tagging:
        written = np.zeros(truth.shape, dtype=bool)
        for given in self.reports.given:
            written |= given[self.fitted] > 0
        right, examples = float(truth[written].sum()), int(written.sum())
        return Tagging(right / max(float(truth.sum()), 1e-9), (examples - right) / max(examples, 1), examples=examples)


def _exceptions(probabilities: Floats) -> Floats:
    """The fit cannot tell a true exception from an owner's slip, and takes them all for slips.

    The less the pictures settle a field, the more exceptions it has. Their share is taken to be the square of the
    error rate that the model expects of itself.
    """
    exceptions: Floats = (1 - probabilities.max(axis=1).mean()) ** 2 * probabilities.mean(axis=0)
    return exceptions


def _quality(probabilities: Floats, given: Mask) -> float:
    probabilities, given = probabilities[given.any(axis=1)], given[given.any(axis=1)]
    counts = given.sum(axis=0)
    measurable = np.flatnonzero((counts > 0) & (counts < len(given)))
    aucs = [auc(probabilities[:, place], given[:, place]) for place in measurable]
    return float(np.average(aucs, weights=counts[measurable])) if aucs else 0.5


def _look_alikes(logits: Floats, confusions: Floats) -> Floats:
    """(values, values): for each true value, the chances of the ones that it is mistaken for.

    `confusions` counts the images by their probable value and their given one. Where those are few, a value is taken
    to be mistaken for the ones that its images resemble.
    """

    def as_chances(counts: Floats) -> Floats:
        np.fill_diagonal(counts, 0)
        chances: Floats = counts / counts.sum(axis=1, keepdims=True)
        return chances

    resemblance = as_chances(softmax(logits, axis=1).T @ softmax(logits / BLUR, axis=1) + 1e-12)
    return as_chances(confusions + LOOK_ALIKE_IMAGES * resemblance)


def _strangeness(collection: Collection) -> Floats:
    """Weights (d,) for how far a centred vector is from the collection as a whole, in standard deviations.

    The examples of a shoe shop cannot teach that a photo of a dog has no value. But the vectors of all the shop's
    pictures have a component in common, and a foreign picture can be recognised by lacking it.
    """
    direction = collection.derived(principal_kernel).steadiest(PENALTY / len(collection.vectors))
    scores = collection.vectors @ direction
    spread = float(scores.std(dtype=np.float64))
    return direction * (-1 / spread if spread > 1e-6 * np.abs(scores).max() else 0.0)

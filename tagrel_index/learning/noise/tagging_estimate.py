"""Estimating how a collection was tagged, from its own held-out evidence (empirical Bayes)."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from tagrel_index.arrays import Floats, Mask
from tagrel_index.errors import InputError
from tagrel_index.evidence.collection import Collection, column
from tagrel_index.evidence.hierarchy import with_implied
from tagrel_index.evidence.tagging import Tagging
from tagrel_index.learning.bootstrap.kernels import dots
from tagrel_index.learning.fields.softmax import field_model_of
from tagrel_index.learning.noise.label_noise import RATES, SLIPS, LabelNoise, from_evidence
from tagrel_index.learning.noise.source_rates import lead_evidence
from tagrel_index.learning.recipe import Recipe
from tagrel_index.learning.scorers.calibration import average_precision, is_visual
from tagrel_index.learning.scorers.fusion import evidence_weights
from tagrel_index.learning.scorers.ridge import Ridge

CLEAREST = 0.25
"""The share of the tags, those that the pictures tell best, from which the owners' rate is read."""
MARGIN = 0.15
"""The log-odds that are added to that rate. Even those tags' best images are not all true, so it is a lower bound."""
UNLIKE = 1e-4
"""The prior odds of each other rate, for a tag that even-handed owners treat unlike the rest."""
THOROUGH_RATE = 0.6
"""Owners who write the clearest tags this often are not selective, however weak the other tags' models are."""

_FINE_RATES = np.linspace(RATES[0], RATES[-1], 61, dtype=np.float32)
_TAGS = 64  # the estimate looks at this many of the commonest tags, which bounds its cost
_AMPLE = 500  # examples; with fewer, the clearest tags are partly the luckiest
_ITERATIONS = 20
_UNKNOWN = Tagging(written=0.0, wrong=0.0)


class Look(NamedTuple):
    """One tag on the sample: its standardised held-out scores, and which images carry it."""

    scores: Floats
    written: Mask
    weights: Floats


def estimate_tagging(collection: Collection, field: str | None = None) -> Tagging:
    """How complete and how wrong the values of one field are or, with no field, the tags that belong to none."""
    collection = with_implied(collection)
    if field is None:
        return collection.tagging or collection.derived(_of_free_tags)
    if field not in collection.families.values:
        raise InputError(f"there is no field {field!r}; the collection has {sorted(collection.families.values)}")
    field_model = field_model_of(collection, field, Recipe())
    return field_model.tagging if field_model else _UNKNOWN


def _of_free_tags(collection: Collection) -> Tagging:
    looks = quick_looks(collection)
    return from_looks(list(looks.values())) if looks else _UNKNOWN


def from_looks(looks: list[Look]) -> Tagging:
    """How the tags outside fields were written.

    Few of a weak model's best images carry its tag, because few of them show it. That says nothing about the owners.
    So their habits are read from the clearest tags alone, and are then taken to hold for the others.
    """
    by_clarity = sorted(looks, key=lambda look: -average_precision(look.scores, look.written))
    enough = int(np.searchsorted(np.cumsum([look.written.sum() for look in by_clarity]), _AMPLE)) + 1
    clearest = by_clarity[: max(int(CLEAREST * len(looks)), enough)]
    by_rate = np.array([LabelNoise(*look, _FINE_RATES, False).likelihood.mean(axis=(0, 2)) for look in clearest])
    belief = softmax(np.log(by_rate / by_rate.max(axis=1, keepdims=True) + UNLIKE).sum(axis=0))
    rate = float(belief @ _FINE_RATES)
    variance = float(belief @ (_FINE_RATES - rate) ** 2) + 1e-6

    nearest = float(RATES[np.abs(RATES - (rate + MARGIN)).argmin()])
    rates = np.exp(-((RATES.astype(float) - nearest) ** 2) / (2 * variance)) + UNLIKE
    tagging = replace(_UNKNOWN, rates=(rates / rates.sum()).tolist(), rates_shift=rate + MARGIN - nearest)
    if expit(rate) < THOROUGH_RATE:
        clearer, selective = by_clarity[: max(len(looks) // 2, enough)], replace(_UNKNOWN, selective=True)
        tagging = max(tagging, selective, key=lambda habits: _with_priors(clearer, habits)[1])
    return _with_shares(looks, _with_priors(looks, tagging)[0])


def _with_priors(looks: list[Look], tagging: Tagging) -> tuple[Tagging, float]:
    """The tagging with `slips` estimated by EM, and `rates` too if it has none, and the evidence's log-likelihood.

    One imaginary tag is spread evenly over the grid. So no cell has a prior of 0, and a later tag may be unlike these.
    """
    noises = (LabelNoise(*look, RATES + np.float32(tagging.rates_shift), tagging.selective) for look in looks)
    peaks, likelihoods = zip(*((tag.log_peak, tag.likelihood.mean(axis=0)) for tag in noises), strict=True)
    rates, slips = np.ones(len(RATES)), np.ones(len(SLIPS))
    for _ in range(_ITERATIONS):
        joint = np.array(likelihoods) * np.outer(tagging.rates or rates, slips)
        totals = joint.sum(axis=(1, 2), keepdims=True)
        counts = (joint / totals).sum(axis=0) + 1 / joint[0].size
        rates, slips = counts.sum(axis=1) / counts.sum(), counts.sum(axis=0) / counts.sum()
    estimate = replace(tagging, rates=tagging.rates or rates.tolist(), slips=slips.tolist())
    return estimate, sum(peaks) + float(np.log(totals).sum())


def _with_shares(looks: list[Look], tagging: Tagging) -> Tagging:
    """The tagging with `written` and `wrong` filled in, by adding up the probabilities that each tag is true."""
    true = right = examples = 0.0
    for look in looks:
        calibration = from_evidence(*look, tagging)
        true += float(calibration.probability(look.scores).sum())
        right += float(calibration.when_written(look.scores, look.written)[look.written].sum())
        examples += int(look.written.sum())
    return replace(tagging, written=min(right / true, 1), wrong=1 - right / examples, examples=int(examples))


def quick_looks(collection: Collection) -> dict[int, Look]:
    """A look at each of the commonest visual tags outside fields. If every tag is in a field, those tags are used."""
    sample, recipe, evidence = collection.sample, Recipe(), lead_evidence(collection)
    counts = np.diff(evidence.indptr)
    usable = np.flatnonzero(counts >= recipe.min_examples)
    free = usable[~np.isin(usable, list(collection.families.field_of))]
    usable = free if len(free) else usable
    looks = {}
    for tag in usable[np.argsort(-counts[usable], kind="stable")[:_TAGS]]:
        labels = np.zeros(len(collection.vectors), dtype=bool)
        labels[column(evidence, tag)[0]] = True
        if 0 < labels[sample].sum() < len(sample):
            scores = _quick_scores(collection, tag, labels)
            if is_visual(scores, labels[sample], recipe.gate):
                looks[tag] = Look(_standardised(scores), labels[sample], np.ones(len(sample)))
    return looks


def _quick_scores(collection: Collection, tag: int, labels: Mask) -> Floats:
    """Held-out scores on the sample that resemble those of the tag's model: a ridge regression, fused with the name."""
    sample, names = collection.sample, collection.names
    sources = [collection.derived(Ridge).fit(labels, sample)[1]]
    if names:
        texts = [matrix[tag] for matrix in (names.vectors, names.scenes) if matrix is not None]
        sources += list(dots(collection.vectors, sample, np.array(texts, dtype=np.float32)))
    held_out = np.array([_standardised(scores) for scores in sources])
    return evidence_weights(held_out, labels[sample]) @ held_out


def _standardised(scores: Floats) -> Floats:
    standard: Floats = (scores - scores.mean()) / (scores.std() or 1)
    return standard

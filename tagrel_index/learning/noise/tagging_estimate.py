"""Estimating how a collection was tagged, from its own held-out evidence (empirical Bayes)."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tagrel_index.arrays import Floats, Mask
from tagrel_index.errors import InputError
from tagrel_index.evidence.collection import Collection, column
from tagrel_index.evidence.hierarchy import with_implied
from tagrel_index.evidence.tagging import Tagging
from tagrel_index.learning.bootstrap.kernels import dots
from tagrel_index.learning.fields.softmax import field_model_of
from tagrel_index.learning.noise.label_noise import (
    RATES,
    SLIPS,
    LabelNoise,
    from_evidence,
    measured_selectivity,
    selectivity_of,
)
from tagrel_index.learning.recipe import Recipe
from tagrel_index.learning.scorers.calibration import is_visual
from tagrel_index.learning.scorers.fusion import evidence_weights
from tagrel_index.learning.scorers.ridge import Ridge

SELECTIVE_FROM = 0.25
"""Owners count as selective when the mean selectivity of their tags is at least this."""

_TAGS = 64  # the estimate looks at this many of the commonest tags, which bounds its cost
_ITERATIONS = 20
_UNKNOWN = Tagging(written=0.0, wrong=0.0)


class _Look(NamedTuple):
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
    """How the tags outside fields were written.

    Owners are selective if they leave most true tags off, and write a tag more often the higher the image scores.
    """
    looks = _quick_looks(collection)
    if not looks:
        return _UNKNOWN
    even, even_evidence = _with_priors(looks, _UNKNOWN)
    even = _with_shares(looks, even)
    if even.written >= 1 / 2:
        return even
    # A weak model also makes the rate rise with the score, because even its best images are partly false. So a rise
    # counts only if selective owners explain the evidence better than even-handed ones do.
    mean, variance = _random_effects(*np.array([measured_selectivity(*look) for look in looks]).T)
    barely = replace(_UNKNOWN, selective=True, selectivity=SELECTIVE_FROM)
    if mean < SELECTIVE_FROM or _with_priors(looks, barely)[1] < even_evidence:
        return even
    return _with_shares(looks, _with_priors(looks, replace(barely, selectivity=mean, selectivity_variance=variance))[0])


def _random_effects(estimates: Floats, precisions: Floats) -> tuple[float, float]:
    """The mean of noisy estimates, and the variance of what they estimate (DerSimonian and Laird, 1986)."""
    precisions = precisions + 1e-9
    mean = float(np.average(estimates, weights=precisions))
    excess = precisions @ (estimates - mean) ** 2 - (len(estimates) - 1)
    scale = precisions.sum() - precisions @ precisions / precisions.sum()
    return mean, max(float(excess / scale), 0.0) if len(estimates) > 1 else 0.0


def _with_priors(looks: list[_Look], tagging: Tagging) -> tuple[Tagging, float]:
    """The tagging with `rates` and `slips` estimated by EM, and the log-likelihood of the evidence under them.

    One imaginary tag is spread evenly over the grid. So no cell has a prior of 0, and a later tag may be unlike these.
    """
    writings = (LabelNoise(*look, selectivity_of(*look, tagging)) for look in looks)
    peaks, likelihoods = zip(*((tag.log_peak, tag.likelihood.mean(axis=0)) for tag in writings), strict=True)
    rates, slips = np.full(len(RATES), 1 / len(RATES)), np.full(len(SLIPS), 1 / len(SLIPS))
    for _ in range(_ITERATIONS):
        joint = np.array(likelihoods) * np.outer(rates, slips)
        totals = joint.sum(axis=(1, 2), keepdims=True)
        counts = (joint / totals).sum(axis=0) + 1 / joint[0].size
        rates, slips = counts.sum(axis=1) / counts.sum(), counts.sum(axis=0) / counts.sum()
    return replace(tagging, rates=rates.tolist(), slips=slips.tolist()), sum(peaks) + float(np.log(totals).sum())


def _with_shares(looks: list[_Look], tagging: Tagging) -> Tagging:
    """The tagging with `written` and `wrong` filled in, by adding up the probabilities that each tag is true."""
    true = right = examples = 0.0
    for look in looks:
        calibration = from_evidence(*look, tagging)
        true += float(calibration.probability(look.scores).sum())
        right += float(calibration.when_written(look.scores, look.written)[look.written].sum())
        examples += int(look.written.sum())
    return replace(tagging, written=min(right / true, 1), wrong=1 - right / examples, examples=int(examples))


def _quick_looks(collection: Collection) -> list[_Look]:
    """A look at each of the commonest visual tags outside fields. If every tag is in a field, those tags are used."""
    sample, recipe = collection.sample, Recipe()
    counts = np.diff(collection.presence.indptr)
    usable = np.flatnonzero(counts >= recipe.min_examples)
    free = usable[~np.isin(usable, list(collection.families.field_of))]
    usable = free if len(free) else usable
    looks = []
    for tag in usable[np.argsort(-counts[usable], kind="stable")[:_TAGS]]:
        labels = np.zeros(len(collection.vectors), dtype=bool)
        labels[column(collection.presence, tag)[0]] = True
        if 0 < labels[sample].sum() < len(sample):
            scores = _quick_scores(collection, tag, labels)
            if is_visual(scores, labels[sample], recipe.gate):
                looks.append(_Look(_standardised(scores), labels[sample], np.ones(len(sample))))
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

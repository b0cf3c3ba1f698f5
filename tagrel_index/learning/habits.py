"""Estimating how a collection was tagged, from its own held-out evidence (empirical Bayes)."""

from dataclasses import replace

import numpy as np

from tagrel_index.arrays import Floats, Mask
from tagrel_index.errors import InputError
from tagrel_index.evidence.collection import Collection, column
from tagrel_index.evidence.hierarchy import with_implied
from tagrel_index.evidence.tagging import Tagging
from tagrel_index.learning.calibration import from_evidence, is_visual
from tagrel_index.learning.contest import contest_of
from tagrel_index.learning.recipe import Recipe
from tagrel_index.learning.ridge import ridge_regression
from tagrel_index.learning.writing import RATES, SLIPS, Writing

MOSTLY = 0.5
_TAGS = 64  # the commonest say most; this bounds the cost
_ITERATIONS = 20
_UNKNOWN = Tagging(written=0.0, wrong=0.0)


def estimate_tagging(collection: Collection, field: str | None = None) -> Tagging:
    """How complete and how wrong the values of one field are or, with no field, the tags that belong to none."""
    collection = with_implied(collection)
    if field is None:
        return collection.tagging or collection.derived(_of_free_tags)
    if field not in collection.families.values:
        raise InputError(f"there is no field {field!r}; the collection has {sorted(collection.families.values)}")
    contest = contest_of(collection, field, Recipe())
    return contest.tagging if contest else _UNKNOWN


def _of_free_tags(collection: Collection) -> Tagging:
    """Of the two habits, even and selective, the one under which the commonest visual tags are likelier."""
    tags = _quick_looks(collection)
    if not tags:
        return _UNKNOWN
    even, evidence = _under_habit(tags, selective=False)
    if even.written >= MOSTLY:  # then the rate has no room to rise with the score, and the two habits fit alike
        return even
    selective, rival_evidence = _under_habit(tags, selective=True)
    return selective if rival_evidence > evidence else even


def _under_habit(tags: list[tuple[Floats, Mask]], selective: bool) -> tuple[Tagging, float]:
    """The tagging if the owners have this habit, and the log-likelihood of the tags."""
    weights = np.ones(len(tags[0][0]))
    writings = (Writing(scores, written, weights, selective) for scores, written in tags)
    peaks, likelihoods = zip(*((tag.log_peak, tag.likelihood.mean(axis=0)) for tag in writings), strict=True)
    rates, slips, evidence = _priors(np.array(likelihoods))
    tagging = Tagging(0, 0, selective, rates=rates.tolist(), slips=slips.tolist())

    true = right = examples = 0.0
    for scores, written in tags:
        calibration = from_evidence(scores, written, weights, tagging)
        true += float(calibration.probability(scores).sum())
        right += float(calibration.when_written(scores, written)[written].sum())
        examples += int(written.sum())
    tagging = replace(tagging, written=min(right / true, 1), wrong=1 - right / examples, examples=int(examples))
    return tagging, sum(peaks) + evidence


def _quick_looks(collection: Collection) -> list[tuple[Floats, Mask]]:
    """For the commonest visual tags, the sample's standardised held-out scores and which of its images carry them."""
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
            scores = ridge_regression(collection, labels, sample)[1]
            if is_visual(scores, labels[sample], recipe.gate):
                looks.append(((scores - scores.mean()) / scores.std(), labels[sample]))
    return looks


def _priors(likelihoods: Floats) -> tuple[Floats, Floats, float]:
    """The shares of tags at each rate and at each level of slips, by EM, and the log-likelihood that they reach.

    `likelihoods` is (tags, rates, slips). One imagined tag is spread over the grid, so a later one may be unlike all.
    """
    rates, slips = np.full(len(RATES), 1 / len(RATES)), np.full(len(SLIPS), 1 / len(SLIPS))
    for _ in range(_ITERATIONS):
        joint = likelihoods * np.outer(rates, slips)
        totals = joint.sum(axis=(1, 2), keepdims=True)
        counts = (joint / totals).sum(axis=0) + 1 / joint[0].size
        rates, slips = counts.sum(axis=1) / counts.sum(), counts.sum(axis=0) / counts.sum()
    return rates, slips, float(np.log(totals).sum())

"""The papers' metrics, with bootstrap intervals.

Truth is (images, concepts): 1 true, 0 false, -1 unknown, and unknown pairs count for nothing. Each metric takes
`draws` (resamples, images), how often each image was drawn, and returns one value for each resample. So all methods
are measured on the same resamples, and the interval of a difference is a paired one.
"""

from typing import TypedDict

import numpy as np

from tagrel_index.arrays import Floats, Ints, Mask

RESAMPLES = 400


class Estimate(TypedDict):
    """A value, and its 95% interval."""

    value: float
    low: float
    high: float


def resample(images: int, resamples: int = RESAMPLES, seed: int = 0) -> Floats:
    """Draws for the metrics. The first row takes each image once, and so gives the metric itself."""
    random = np.random.default_rng(seed)
    draws = np.ones((1 + resamples, images), dtype=np.float32)
    for row in draws[1:]:
        row[:] = np.bincount(random.integers(images, size=images), minlength=images)
    return draws


def estimate(values: Floats) -> Estimate | None:
    """The first value, and the percentile interval of all of them. None when the metric is undefined."""
    if np.isnan(values[0]):
        return None
    low, high = np.nanquantile(values, [0.025, 0.975])
    return Estimate(value=float(values[0]), low=float(low), high=float(high))


def _ratio(numerator: Floats, denominator: Floats | Ints, otherwise: float) -> Floats:
    ratio = np.full(np.shape(numerator), otherwise, dtype=float)
    np.divide(numerator, denominator, out=ratio, where=denominator > 0)
    return ratio


def mean_of_defined(values: Floats) -> Floats:
    """The mean over concepts, from (resamples, concepts), leaving out NaN."""
    return _ratio(np.nansum(values, axis=1), (~np.isnan(values)).sum(axis=1), np.nan)


def _average_precision(scores: Floats, truth: Ints, draws: Floats) -> Floats:
    known = np.flatnonzero(truth >= 0)
    order = known[np.argsort(-scores[known], kind="stable")]
    found = order[truth[order] == 1]
    if not len(found):
        return np.full(len(draws), np.nan)
    # Tied images share the precision at the end of their run, so a constant score earns the share of true images.
    ranked, hits = (
        draws[:, rows].cumsum(axis=1)[:, np.searchsorted(-scores[rows], -scores[found], "right") - 1]
        for rows in (order, found)
    )
    # An image that was drawn twice must not be a hit for itself. That would raise every resample's AP for a rare
    # concept, and the mean over many such concepts would lie below its own interval.
    repeats = draws[:, found] - 1
    return _ratio((draws[:, found] * _ratio(hits - repeats, ranked - repeats, 0)).sum(axis=1), hits[:, -1], np.nan)


def concept_average_precisions(scores: Floats, truth: Ints, draws: Floats) -> Floats:
    """(resamples, concepts): the uninterpolated AP of each concept's ranking of images; NaN if none is true."""
    return np.column_stack([_average_precision(*pair, draws) for pair in zip(scores.T, truth.T, strict=True)])


def concept_f1(chosen: Mask, truth: Ints, draws: Floats) -> Floats:
    """(resamples, concepts): F1, where 0/0 is 0; NaN for a concept with no known pair. Its mean is MF-concepts."""
    hits, sizes = _overlap(chosen, truth)
    return np.where((truth >= 0).any(axis=0), _ratio(2 * draws @ hits, draws @ sizes, 0), np.nan)


def mf_samples(chosen: Mask, truth: Ints, draws: Floats) -> Floats:
    """The mean F1 of an image's tags, where 0/0 is 0."""
    hits, sizes = _overlap(chosen, truth)
    return _mean_over(_ratio(2 * hits.sum(axis=1), sizes.sum(axis=1), 0), np.any(truth >= 0, axis=1), draws)


def map_samples(scores: Floats, truth: Ints, draws: Floats) -> Floats:
    """The mean AP of an image's ranking of the concepts, over the images that have a true one."""
    precisions = concept_average_precisions(scores.T, truth.T, np.ones((1, truth.shape[1])))[0]
    return _mean_over(precisions, ~np.isnan(precisions), draws)


def _overlap(chosen: Mask, truth: Ints) -> tuple[Floats, Floats]:
    return (chosen & (truth == 1)).astype(np.float32), (chosen & (truth >= 0)).astype(np.float32) + (truth == 1)


def _mean_over(values: Floats, counted: Mask, draws: Floats) -> Floats:
    return _ratio(draws[:, counted] @ values[counted], draws[:, counted].sum(axis=1), np.nan)

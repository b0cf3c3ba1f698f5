"""Fusing a tag's sources, with weights that are not negative and sum to 1."""

from dataclasses import replace

import numpy as np
from scipy.optimize import nnls

from tagrel_index.arrays import Floats, Mask
from tagrel_index.learning.scorers.calibration import average_precision
from tagrel_index.learning.scorers.regression import offset_regression
from tagrel_index.scoring.grid import SEGMENTS, Grid
from tagrel_index.scoring.model import Part, Sigmoid

_STEPS = (0.05, -0.05, 0.1, -0.1, 0.2, -0.2, 0.5, -0.5, 2.0, -1.0)
_RIDGE = 0.6  # a larger one spreads the weight more evenly over the sources


def coordinate_ascent(scores: Floats, relevant: Mask, start: Floats | None = None) -> Floats:
    """The weights of scores (sources, judged images) that maximise average precision, from equal ones or `start`."""
    weights = np.full(len(scores), 1 / len(scores)) if start is None else start
    best, improved = average_precision(weights @ scores, relevant), len(scores) > 1
    while improved:
        improved = False
        for source in range(len(scores)):
            for step in _STEPS:
                trial = weights.copy()
                trial[source] = max(trial[source] + step, 0)
                if trial.any() and (precision := average_precision(trial @ scores, relevant)) > best + 1e-4:
                    weights, best, improved = trial / trial.sum(), precision, True
    return weights


def evidence_weights(scores: Floats, positive: Mask, trust: Floats | float = 1.0) -> Floats:
    """Weights for held-out scores (sources, images), by a non-negative linear discriminant.

    A source gets more weight the further it lifts the positives above the other images, and sources that agree share
    their weight. This estimates few numbers, so on a handful of examples it is steadier than a search would be. Each
    source's lift is multiplied by its `trust`.
    """
    spread = np.maximum(scores[:, ~positive].std(axis=1), 1e-6)
    standard = (scores - scores[:, ~positive].mean(axis=1, keepdims=True)) / spread[:, None]
    others = standard[:, ~positive]
    root = np.linalg.cholesky(others @ others.T / others.shape[1] + _RIDGE * np.eye(len(scores)))
    weights: Floats = nnls(root.T, np.linalg.solve(root, trust * standard[:, positive].mean(axis=1)))[0] / spread
    return _as_shares(weights)


def likeliest_weights(scores: Floats, prior_odds: float, support: Floats, counts: Floats) -> Floats:
    """Weights for held-out scores (sources, images), by `offset_regression`, which explains the other arguments."""
    points = np.column_stack([*scores, np.ones(len(support))])
    return _as_shares(offset_regression(points, prior_odds, support, counts[None], rising=len(scores))[0, :-1])


def _as_shares(weights: Floats) -> Floats:
    """Weights that sum to 1. If no source has earned any, the first takes it all."""
    return weights / float(weights.sum()) if weights.any() else np.eye(len(weights))[0]


def merge(parts: list[Part], weights: Floats, squashes: list[Sigmoid] | None, grid: Grid | None) -> tuple[Part, ...]:
    """The weighted sum of the parts, as one part.

    One of them at most may have windows. With `squashes`, each part goes through its own sigmoid before the sum, so the
    parts have to stay separate.
    """
    if squashes:
        return tuple(
            Part(slope * part.values, slope * part.bias + intercept, weight, part.windows, slope * part.window_gain)
            for part, weight, (slope, intercept) in zip(parts, weights.tolist(), squashes, strict=True)
            if weight
        )
    if grid and any(part.values.ndim == 2 for part in parts):
        parts = [part if part.values.ndim == 2 else _as_table(part, grid) for part in parts]
    values = np.tensordot(weights, [part.values for part in parts], axes=1).astype(np.float32)
    gain = float(weights @ [part.window_gain for part in parts])
    windows = next((part.windows for part in parts if part.windows is not None), None)
    return (Part(values, float(weights @ [part.bias for part in parts]), None, windows if gain else None, gain),)


def _as_table(part: Part, grid: Grid) -> Part:
    table = np.outer(part.values * grid.step, np.arange(SEGMENTS + 1, dtype=np.float32))
    return replace(part, values=table, bias=part.bias + float(part.values @ grid.low))

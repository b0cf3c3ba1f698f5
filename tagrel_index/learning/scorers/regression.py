"""Logistic regression on labels that may be missing or wrong, and so are only evidence of the truth."""

import numpy as np
from scipy.optimize import minimize

from tagrel_index.arrays import Floats
from tagrel_index.scoring.model import logistic

PICTURE_SPREAD = 2.0
"""The prior standard deviation of what a picture adds to the log-odds, for points with a total variance of 1."""


def offset_regression(
    points: Floats,
    offsets: Floats | float,
    support: Floats,
    counts: Floats | None = None,
    rising: int = 0,
) -> Floats:
    """The likeliest weights w, under a standard normal prior, when the log-odds of truth are offset + point @ w.

    `support` is each image's log-likelihood ratio: how much likelier its label is if the tag is true than if it is
    false. With `counts` (fits, images), which say how much each image counts, there is a row of weights for each fit.
    The first `rising` weights cannot be negative.
    """
    shape = (points.shape[1],) if counts is None else (len(counts), points.shape[1])
    counted = np.ones(len(points)) if counts is None else counts
    # The search is far quicker in units along which the loss curves about equally.
    units = 1 / np.sqrt(1 + np.einsum("ij,ij->j", points, points) / 16)

    def loss(flat: Floats) -> tuple[float, Floats]:
        weights = flat.reshape(shape) * units
        odds = offsets + (weights.astype(points.dtype) @ points.T).astype(np.float64)
        surprise = counted * (_softplus(odds) - _softplus(odds + support))
        surprise += counted * _softplus(support)  # a constant, which keeps the sum above 0 for the test of convergence
        excess = counted * (logistic(odds) - logistic(odds + support))
        gradient = excess.astype(points.dtype) @ points + weights
        return surprise.sum() + np.square(weights).sum() / 2, (gradient * units).ravel()

    least = np.broadcast_to(np.where(np.arange(shape[-1]) < rising, 0, -np.inf), shape).ravel()
    bounds = [(low, None) for low in least] if rising else None
    found = minimize(loss, np.zeros(len(least)), jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-6})
    weights: Floats = found.x.reshape(shape) * units
    return weights


def _softplus(values: Floats) -> Floats:
    """log(1 + exp(values)), several times faster than `np.logaddexp`."""
    result: Floats = np.maximum(values, 0) + np.log1p(np.exp(-np.abs(values)))
    return result

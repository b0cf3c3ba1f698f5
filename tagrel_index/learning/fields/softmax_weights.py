"""Fitting the weights of a field's scorers and the rates of its sources, by maximum likelihood of what was written."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from tagrel_index.arrays import Floats, Ints
from tagrel_index.learning.reports import ACTS, Reports, by_source

# The precisions of the normal priors. The prior on each value's bias is narrow, because most values have few images.
# The other priors are wide, and only stop a handful of images from producing certainty.
_BIAS_PRIOR, _WIDE_PRIOR = 3.0, 0.05
# When the pictures say little, "the field is often left blank" and "images often have no value" explain the blanks
# equally well. This small cost for each image with no value favours the first, which is far commoner.
_COST_OF_NONE = 0.02
# Over all the images, that cost is at most this much for each that was given a value. Otherwise a handful of values in
# a large collection would be spread over all of it, with certainty.
_COST_PER_GIVEN = 0.5


def fit_weights(scores: Floats, offsets: Floats, reports: Reports, rows: Ints) -> tuple[Floats, Floats, Floats]:
    """The likeliest weights (>= 0), biases and rates, when the truth is softmax(weights @ scores + biases + offsets).

    `scores` (scorers, rows, values + 1) are held out, and `offsets` has the shape of one of them.
    """
    scorers, _, classes = scores.shape
    outcomes, judged = reports.outcomes(rows), reports.verdicts(rows)
    spreads = np.sqrt(np.square(scores).mean(axis=(1, 2)))
    spreads[spreads == 0] = 1
    scores = (scores / spreads[:, None, None]).astype(np.float32)
    precision = np.append(np.full(classes - 1, _BIAS_PRIOR), _WIDE_PRIOR)
    cost = min(_COST_OF_NONE, _COST_PER_GIVEN * float(1 - reports.at_face_value()[rows, -1].mean()))

    def unpacked(point: Floats) -> tuple[Floats, Floats, Floats]:
        weights, biases, acts = np.split(point, [scorers, scorers + classes])
        return weights, biases, softmax(acts.reshape(-1, len(ACTS)), axis=1)

    def loss(point: Floats) -> tuple[float, Floats]:
        weights, biases, rates = unpacked(point)
        logits = np.tensordot(weights.astype(np.float32), scores, 1) + biases.astype(np.float32) + offsets
        prior = softmax(logits.clip(min=logits.max(axis=1, keepdims=True) - 40), axis=1)
        likelihoods = by_source(outcomes, rates)
        joint = prior * likelihoods.prod(axis=0) * judged
        totals = joint.sum(axis=1, keepdims=True) + np.float32(1e-35)
        posterior, none = joint / totals, prior[:, -1:]
        # The gradient of a mixture's log-likelihood is the expected counts less the predicted ones. Each act is
        # counted once more, so that none becomes impossible.
        by_logit = prior - posterior - cost * none * prior
        by_logit[:, -1:] += cost * none
        acts = rates * np.einsum("saik,sik->sa", outcomes, posterior / likelihoods) + 1
        surprise = -np.log(totals).sum(dtype=np.float64) + cost * none.sum() - np.log(rates).sum()
        penalty = (precision @ biases**2 + _WIDE_PRIOR * weights @ weights) / 2
        by_weight = np.tensordot(scores, by_logit, 2) + _WIDE_PRIOR * weights
        by_bias = by_logit.sum(axis=0) + precision * biases
        by_act = rates * acts.sum(axis=1, keepdims=True) - acts
        return surprise + penalty, np.concatenate([by_weight, by_bias, by_act.ravel()])

    mostly_right = np.tile([0, 1, -2, -2], len(outcomes))
    start = np.concatenate([np.full(scorers, 0.5), np.zeros(classes), mostly_right])
    bounds = [(0, None)] * scorers + [(None, None)] * (len(start) - scorers)
    found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-6, "maxiter": 150})
    weights, biases, rates = unpacked(found.x)
    return weights / spreads, biases, rates

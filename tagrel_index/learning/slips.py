"""How a field's values get written, and the weights of its sources under which the written ones are likeliest.

Arrays here have a column for each value, and a last one for having none. Each source of evidence does one of four
things with an image: it leaves the field blank, writes the true value, writes a look-alike, or writes any value as
often as that is in use. How often it does each is fitted together with the weights.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from tagrel_index.arrays import Floats, Ints

BLANK, RIGHT, LOOK_ALIKE, ANY = range(4)

_OWN_BIAS = 3.0  # the precision of the prior on each value's own bias
# Where the pictures say little, "often left blank" and "often has no value" fit alike. This small cost for each image
# with no value settles it for the first, which is far commoner.
_COST_OF_NONE = 0.02


@dataclass
class Testimony:
    """What people and logs say about each image's value."""

    given: list[Floats]
    """For each source, (images, values): its evidence as shares that sum to 1, or zeros for a blank."""
    judged: Floats
    """(images, values + 1): the likelihood of the image's judgments under each truth."""
    look_alikes: Floats
    """(values, values): for each true value, the chances of the ones that it is mistaken for."""

    def outcomes(self, rows: Ints) -> Floats:
        """(sources, 4, rows, values + 1): the chance of what was written, under each truth and each act."""
        outcomes = np.zeros((len(self.given), 4, len(rows), self.judged.shape[1]), dtype=np.float32)
        for acts, everything in zip(outcomes, self.given, strict=True):
            given, usage = everything[rows], everything.sum(axis=0) / everything.sum()
            acts[BLANK] = ~given.any(axis=1, keepdims=True)
            acts[RIGHT] = np.column_stack([given, ~given.any(axis=1)])
            acts[LOOK_ALIKE] = np.column_stack([given @ self.look_alikes.T, given @ usage])
            acts[ANY] = (given @ usage)[:, None]
        return outcomes

    def likelihood(self, rows: Ints, habits: Floats) -> Floats:
        """(rows, values + 1), for sources that act with the chances `habits` (sources, 4)."""
        likelihood: Floats = _by_source(self.outcomes(rows), habits).prod(axis=0) * self.judged[rows]
        return likelihood


def _by_source(outcomes: Floats, habits: Floats) -> Floats:
    likelihoods: Floats = np.einsum("sa,saik->sik", habits.astype(np.float32), outcomes) + np.float32(1e-9)
    return likelihoods


def weigh(scores: Floats, offsets: Floats, testimony: Testimony, rows: Ints) -> tuple[Floats, Floats, Floats]:
    """The likeliest weights (>= 0), biases and habits, when the truth is softmax(weights @ scores + biases + offsets).

    `scores` (scorers, rows, values + 1) are held out, and `offsets` has the shape of one of them.
    """
    scorers, _, classes = scores.shape
    outcomes, judged = testimony.outcomes(rows), testimony.judged[rows]
    spreads = np.sqrt(np.square(scores).mean(axis=(1, 2)))
    spreads[spreads == 0] = 1
    scores = (scores / spreads[:, None, None]).astype(np.float32)
    precision = np.append(np.full(classes - 1, _OWN_BIAS), 0.1)

    def unpacked(point: Floats) -> tuple[Floats, Floats, Floats]:
        weights, biases, acts = np.split(point, [scorers, scorers + classes])
        return weights, biases, softmax(acts.reshape(-1, 4), axis=1)

    def loss(point: Floats) -> tuple[float, Floats]:
        weights, biases, habits = unpacked(point)
        logits = np.tensordot(weights.astype(np.float32), scores, 1) + biases.astype(np.float32) + offsets
        prior = softmax(logits.clip(min=logits.max(axis=1, keepdims=True) - 40), axis=1)
        likelihoods = _by_source(outcomes, habits)
        joint = prior * likelihoods.prod(axis=0) * judged
        totals = joint.sum(axis=1, keepdims=True) + np.float32(1e-35)
        posterior, none = joint / totals, prior[:, -1:]
        # The gradient of a mixture's log-likelihood is the expected counts less the predicted ones. Each act is
        # counted once more, and each weight has a wide normal prior, which keeps a handful of images from certainty.
        by_logit = prior - posterior - _COST_OF_NONE * none * prior
        by_logit[:, -1:] += _COST_OF_NONE * none
        acts = habits * np.einsum("saik,sik->sa", outcomes, posterior / likelihoods) + 1
        surprise = -np.log(totals).sum(dtype=np.float64) + _COST_OF_NONE * none.sum() - np.log(habits).sum()
        return surprise + (precision @ biases**2 + weights @ weights / 25) / 2, np.concatenate(
            [
                np.tensordot(scores, by_logit, 2) + weights / 25,
                by_logit.sum(axis=0) + precision * biases,
                (habits * acts.sum(axis=1, keepdims=True) - acts).ravel(),
            ]
        )

    mostly_right = np.tile([0, 1, -2, -2], len(outcomes))
    start = np.concatenate([np.full(scorers, 0.5), np.zeros(classes), mostly_right])
    bounds = [(0, None)] * scorers + [(None, None)] * (len(start) - scorers)
    found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-6, "maxiter": 150})
    weights, biases, habits = unpacked(found.x)
    return weights / spreads, biases, habits

"""The one model of evidence: the truth is hidden, and owners, texts, logs and reviewers each report it noisily.

An image has one of a field's values, or none. A tag outside any field is a field with one value. The picture gives the
prior, and each source multiplies it by the likelihood of what that source did. A source does one of four things with an
image: it leaves the field blank, writes the true value, writes a look-alike, or writes a random value, the common ones
more often. Its rates are the chances of these acts. With one value they come to two numbers: how often the tag is
written where it is true, and how often where it is false. A reviewer is a source whose rates are fixed.

The rates are found in three places, which differ in what else is unknown:
  fields/softmax_weights.py  has all of a field's values to go by, and fits the rates together with the picture's prior.
  noise/label_noise.py       has one tag and its lead source. Many rates then fit, so it averages over them.
  noise/source_rates.py      knows the picture's prior already, and counts what the further sources did.

Arrays here have a column for each value, and a last one for having none.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax

from tagrel_index.arrays import Floats, Ints, Mask
from tagrel_index.evidence.collection import Collection

ACTS = BLANK, RIGHT, LOOK_ALIKE, ANY = range(4)

VERDICT_ODDS = 19.0
"""The odds that a judgment is right."""
GUESS_SHARE = 0.6
"""The share of look-alikes that are guesses from the picture at hand. The others are the true value's usual ones."""
BLUR = 2.0
"""Dividing a picture's logits by this brings out its runners-up, which are what people mistake it for."""


@dataclass
class Reports:
    given: list[Floats]
    """For each source, (n, values): its evidence as shares that sum to 1, or zeros for a blank."""
    accepted: Mask
    """(n, values), like `rejected`."""
    rejected: Mask
    look_alikes: Floats
    """(values, values): for each true value, the chances of the ones that it is mistaken for."""
    appearances: Floats | None = None
    """(n, values): each picture's logits, by the first pass. Later ones would feed on their own certainty.

    People err most on the pictures that mislead a model too, and in the same direction. Without these, such a mistake
    would pass for a true value that the model was unsure of.
    """

    @classmethod
    def of(cls, collection: Collection, values: list[int]) -> Self:
        given = []
        for source, matrix in sorted(collection.evidence.items()):
            # The owner matrix holds each tag's position in its list, which is ignored here. The others hold strengths.
            own = matrix[:, values] != 0 if source == "owner" else abs(matrix[:, values])
            if own.nnz:
                strengths = own.astype(np.float32).toarray()
                given.append(strengths / np.maximum(strengths.sum(axis=1, keepdims=True), np.float32(1e-30)))
        accepted, rejected = np.zeros((2, len(collection.vectors), len(values)), dtype=bool)
        for place, value in enumerate(values):
            rows, verdicts = collection.judged(value)
            accepted[rows, place], rejected[rows, place] = verdicts, ~verdicts
        return cls(given, accepted, rejected, np.full((len(values), len(values)), 1 / len(values), dtype=np.float32))

    def at_face_value(self) -> Floats:
        """(n, values + 1): each image counts for the values that it was given, or for none. Judgments come first."""
        given = np.where(self.accepted.any(axis=1, keepdims=True), self.accepted, sum(self.given) * ~self.rejected)
        shares: Floats = np.column_stack([given, ~given.any(axis=1)]).astype(np.float32)
        shares /= shares.sum(axis=1, keepdims=True)
        return shares

    def outcomes(self, rows: Ints) -> Floats:
        """(sources, acts, rows, values + 1): the chance of what was written, under each act and each truth."""
        outcomes = np.zeros((len(self.given), len(ACTS), len(rows), len(self.look_alikes) + 1), dtype=np.float32)
        for acts, everything in zip(outcomes, self.given, strict=True):
            given, usage = everything[rows], everything.sum(axis=0) / everything.sum()
            acts[BLANK] = ~given.any(axis=1, keepdims=True)
            acts[RIGHT] = np.column_stack([given, ~given.any(axis=1)])
            acts[LOOK_ALIKE] = np.column_stack([given @ self.look_alikes.T, given @ usage])
            if self.appearances is not None:
                guessed = (given * softmax(self.appearances[rows] / BLUR, axis=1)).sum(axis=1, keepdims=True)
                acts[LOOK_ALIKE] = (1 - GUESS_SHARE) * acts[LOOK_ALIKE] + GUESS_SHARE * guessed
            acts[ANY] = (given @ usage)[:, None]
        return outcomes

    def verdicts(self, rows: Ints) -> Floats:
        """(rows, values + 1): the likelihood of the judgments. A mistaken yes could have named any of the values."""
        accepted, rejected = (np.pad(mask[rows], ((0, 0), (0, 1))) for mask in (self.accepted, self.rejected))
        likelihood = np.ones(accepted.shape, dtype=np.float32)
        likelihood[rejected] = 1 / VERDICT_ODDS
        likelihood[accepted.any(axis=1)] = 1 / VERDICT_ODDS / len(self.look_alikes)
        likelihood[accepted] = 1
        return likelihood

    def likelihood(self, rows: Ints, rates: Floats) -> Floats:
        """(rows, values + 1), for sources with the rates (sources, acts)."""
        likelihood: Floats = by_source(self.outcomes(rows), rates).prod(axis=0) * self.verdicts(rows)
        return likelihood


def by_source(outcomes: Floats, rates: Floats) -> Floats:
    """(sources, rows, values + 1): the likelihood of what each source wrote."""
    likelihoods: Floats = np.einsum("sa,saik->sik", rates.astype(np.float32), outcomes) + np.float32(1e-9)
    return likelihoods


def support(reported: Mask, if_true: float, if_false: float) -> Floats:
    """What a source adds to one tag's log-odds, if it reports the tag with these chances where it is true and false."""
    ratios: Floats = np.where(reported, if_true / if_false, (1 - if_true) / (1 - if_false))
    return np.log(ratios)


def verdict_support(verdicts: Mask) -> Floats:
    return support(verdicts, VERDICT_ODDS / (VERDICT_ODDS + 1), 1 / (VERDICT_ODDS + 1))

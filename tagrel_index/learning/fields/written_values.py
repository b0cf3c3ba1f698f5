"""What people and logs say about each image's value of a field, and how likely that is for each possible true value.

Arrays here have a column for each value, and a last one for having none. Each source of evidence does one of four
things with an image: it leaves the field blank, writes the true value, writes a look-alike, or writes a random value,
the common ones more often. A source's rates are the chances of these four acts.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tagrel_index.arrays import Floats, Ints, Mask
from tagrel_index.evidence.collection import Collection
from tagrel_index.learning.scorers.calibration import VERDICT_ODDS

ACTS = BLANK, RIGHT, LOOK_ALIKE, ANY = range(4)


@dataclass
class WrittenValues:
    given: list[Floats]
    """For each source, (n, values): its evidence as shares that sum to 1, or zeros for a blank."""
    accepted: Mask
    """(n, values), like `rejected`."""
    rejected: Mask
    look_alikes: Floats
    """(values, values): for each true value, the chances of the ones that it is mistaken for."""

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

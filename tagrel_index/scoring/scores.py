"""What many models make of a batch of images."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from tagrel_index.arrays import Floats, Ints


@dataclass(init=False)
class Scores:
    """Float32 arrays of shape (images, models)."""

    score: Floats
    probability: Floats
    owner_chance: Floats
    claim: Floats
    """The log-odds with which the tag competes in a field. Left out, they are those of `probability`."""

    def __init__(self, score: Floats, probability: Floats, owner_chance: Floats, claim: Floats | None = None) -> None:
        self.score, self.probability, self.owner_chance = score, probability, owner_chance
        self.claim = logit(np.clip(probability, 1e-7, 1 - 1e-7)) if claim is None else claim

    def columns(self, chosen: Ints) -> "Scores":
        """The scores of some of the models, which are in rising order."""
        if len(chosen) == self.score.shape[1]:
            return self
        return Scores(*(np.take(values, chosen, axis=1, mode="clip") for values in vars(self).values()))

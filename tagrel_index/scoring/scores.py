"""What many models make of a batch of images."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from tagrel_index.arrays import Floats, Ints


@dataclass(init=False)
class Scores:
    """Arrays of shape (images, models)."""

    score: Floats
    probability: Floats
    owner_chance: Floats
    claim: Floats
    """The log-odds with which the tag competes in a field. Left out, they are those of `probability`."""
    box: Ints
    """Where the model sees its tag best, as `windows.packed_boxes` gives it. It is 0 for a model without windows."""

    def __init__(
        self,
        score: Floats,
        probability: Floats,
        owner_chance: Floats,
        claim: Floats | None = None,
        box: Ints | None = None,
    ) -> None:
        self.score, self.probability, self.owner_chance = score, probability, owner_chance
        self.claim = logit(np.clip(probability, 1e-7, 1 - 1e-7)) if claim is None else claim
        self.box = np.zeros(score.shape, dtype=np.int32) if box is None else box

    def columns(self, chosen: Ints) -> "Scores":
        """The scores of some of the models, which are in rising order."""
        if len(chosen) == self.score.shape[1]:
            return self
        return Scores(*(np.take(values, chosen, axis=1, mode="clip") for values in vars(self).values()))

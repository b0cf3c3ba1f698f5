"""What a search by phrase, picture or detail asks of the workers, and what they answer."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tagrel_index.arrays import Floats, Ints, Mask


class Detail(NamedTuple):
    """As in 47_details.sql."""

    planes: Mask
    """(4, BITS): the bits of each weight, the lowest first."""
    reach: float
    whole_share: float


class Sought(NamedTuple):
    direction: NDArray[np.float64]
    detail: Detail | None = None


class Shortlist(NamedTuple):
    ids: Ints
    scores: Floats
    stamps: Ints
    """Of each image's range."""
    best_left_out: float

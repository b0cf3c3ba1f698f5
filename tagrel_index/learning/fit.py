"""A tag's scorer before it is packed as a model."""

from dataclasses import dataclass

from tagrel_index.arrays import Floats, Ints
from tagrel_index.learning.calibration import Calibration
from tagrel_index.scoring.model import Part


@dataclass
class Fit:
    """The arrays of floats are held out, and span the study's rows."""

    parts: tuple[Part, ...]
    calibration: Calibration
    source_weights: dict[str, float]
    scores: Floats
    odds: Floats
    """The log-odds that the tag is true, from the picture alone."""
    when_written: Floats
    """The probability for an image that carries the tag, counting that it does."""
    negatives: Ints
    """The support vectors among the ensembles' negatives."""
    understated: Ints
    """The rows that the parts score too low, for having been trained against them."""

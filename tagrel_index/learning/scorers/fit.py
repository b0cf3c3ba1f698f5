"""A tag's scorer before it is packed as a model."""

from dataclasses import dataclass

from tagrel_index.arrays import Floats, Ints
from tagrel_index.learning.scorers.calibration import Calibration
from tagrel_index.scoring.model import Part


@dataclass
class Fit:
    """`scores`, `odds` and `when_written` have one held-out value for each of the training's rows."""

    parts: tuple[Part, ...]
    calibration: Calibration
    source_weights: dict[str, float]
    scores: Floats
    odds: Floats
    """The log-odds that the tag is true, from the picture alone."""
    when_written: Floats
    """The probability that the tag is true if the image carries it, which is evidence beyond the picture."""
    negatives: Ints
    """The support vectors among the ensembles' negatives."""
    understated: Ints
    """The rows that served as negatives in training, and that the parts therefore score too low."""
    exceptions: float = 0.0
    """What is added to the picture's probability before the owner's word is weighed against it."""

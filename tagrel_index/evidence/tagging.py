"""How a collection, or one of its fields, was tagged."""

from dataclasses import dataclass, field

THOROUGH_FROM = 0.1
"""Owners can count as thorough only if they write at least this share of the true tags."""


@dataclass(frozen=True)
class Tagging:
    """An estimate from held-out evidence. `dataclasses.asdict` gives JSON-able data, and `Tagging(**data)` reads it."""

    written: float
    """The share of the true tags that are written."""
    wrong: float
    """The share of the written tags that are wrong."""
    selective: bool = False
    """Whether owners tag what is prominent, and pass over a subject that is merely there."""
    examples: int = 0
    """How many written tags the estimate rests on. With none, the two shares say nothing."""
    rates: list[float] = field(default_factory=list)
    """The share of the tags that are written at each of `label_noise.RATES`. Empty means an even spread."""
    slips: list[float] = field(default_factory=list)
    """The same for `label_noise.SLIPS`."""
    rates_shift: float = 0.0
    """What is added to `label_noise.RATES`, so that one of them is exactly the rate of even-handed owners."""

    @property
    def thorough(self) -> bool:
        """Whether owners write a true tag equally often for every image, as in a catalogue and unlike among snapshots.

        Below `THOROUGH_FROM`, there are too few tags to show whether owners are selective. They then count as not
        thorough, even though `selective` is false, so the learner guards against untagged positives.
        """
        return self.examples > 0 and self.written >= THOROUGH_FROM and not self.selective

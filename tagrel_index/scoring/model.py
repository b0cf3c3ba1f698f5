"""A tag's compressed, calibrated model, and its stored form."""

import dataclasses
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from tagrel_index.arrays import Floats
from tagrel_index.scoring.blob import pack, unpack

_MAGIC = b"TAGRELMD"


def logistic(values: Floats) -> Floats:
    chances: Floats = 1 / (1 + np.exp(-np.clip(values, -60, 60)))
    return chances


class Sigmoid(NamedTuple):
    """The map from a score s to 1 / (1 + exp(-(slope * s + intercept)))."""

    slope: float
    intercept: float

    def __call__(self, scores: Floats) -> Floats:
        return logistic(self.odds(scores))

    def odds(self, scores: Floats) -> Floats:
        """The log-odds of the result."""
        return self.slope * scores + self.intercept

    def after(self, first: "Sigmoid") -> "Sigmoid":
        """This map, applied to the log-odds that `first` gives."""
        return Sigmoid(self.slope * first.slope, self.slope * first.intercept + self.intercept)


@dataclass(frozen=True, eq=False)
class Part:
    """A decision function: a weight vector (d,) or a lookup table (d, 51), plus a bias.

    With `windows` it adds `window_gain * log(mean(exp(signs @ windows)))` over the signs of the image's windows.
    With a `share` it adds `share * logistic(decision)` to the score, which is how Platt fusion is stored.
    """

    values: Floats
    bias: float
    share: float | None = None
    windows: Floats | None = None
    window_gain: float = 0.0


@dataclass(frozen=True)
class TagProfile:
    """What the selectors need to know about a tag."""

    tag: str
    visual: bool = True
    name_only: bool = False
    threshold: float | None = None
    """The probability that maximises F on the judged images. None makes this a novel tag."""
    related: dict[str, float] = dataclasses.field(default_factory=dict)
    """Flickr context similarity to the nearest tags."""
    thorough: bool = False
    """Whether its owners write most of what is true. The default selector then goes by the probability alone."""
    field: str | None = None
    rivals: int = 0
    """How many other values were learned with this one. If any were, its score is its log-odds against no value."""
    ancestors: tuple[str, ...] = ()
    text_shifts: tuple[float, float] = (0.0, 0.0)
    """What an image's own text adds to its score when it mentions the tag, and when it mentions only other tags."""


def fields_of(profiles: Sequence[TagProfile]) -> dict[str, list[int]]:
    """The fields that the models were trained with, and the places of their values among the profiles."""
    fields: dict[str, list[int]] = {}
    for column, profile in enumerate(profiles):
        if profile.field is not None:
            fields.setdefault(profile.field, []).append(column)
    return fields


@dataclass(frozen=True, eq=False)
class TagModel:
    """One tag's model. Its score is the sum of its parts: one part, or one per source under Platt fusion."""

    profile: TagProfile
    parts: tuple[Part, ...]
    probability: Sigmoid
    """From the score to the chance that the tag is true of the image."""
    owner_chance: Sigmoid
    """From the score to the chance that an owner would write the tag."""
    quality: float | None = None
    """The AUC of held-out scores against the evidence."""
    source_weights: dict[str, float] = dataclasses.field(default_factory=dict)
    details: dict[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def tag(self) -> str:
        return self.profile.tag

    @property
    def visual(self) -> bool:
        return self.profile.visual

    @property
    def name_only(self) -> bool:
        return self.profile.name_only

    @property
    def has_windows(self) -> bool:
        return any(part.windows is not None for part in self.parts)

    def to_bytes(self) -> bytes:
        header = {
            "profile": asdict(self.profile),
            "parts": [{"bias": part.bias, "share": part.share, "window_gain": part.window_gain} for part in self.parts],
            "probability": self.probability,
            "owner_chance": self.owner_chance,
            "quality": self.quality,
            "source_weights": self.source_weights,
            "details": self.details,
        }
        arrays = {f"part{number}": part.values for number, part in enumerate(self.parts)}
        arrays |= {
            f"windows{number}": part.windows for number, part in enumerate(self.parts) if part.windows is not None
        }
        return pack(_MAGIC, header, arrays)

    @classmethod
    def from_bytes(cls, blob: bytes | memoryview) -> "TagModel":
        """Raises CorruptModel for damaged bytes, and NewerModel for a later format."""
        header, arrays = unpack(_MAGIC, blob)
        profile = header["profile"]
        profile.pop("synonyms", None)  # earlier blobs list them, and nothing reads them
        profile["ancestors"] = tuple(profile.get("ancestors", ()))
        profile["text_shifts"] = tuple(profile.get("text_shifts", (0.0, 0.0)))
        return cls(
            TagProfile(**profile),
            tuple(
                Part(arrays[f"part{number}"], windows=arrays.get(f"windows{number}"), **part)
                for number, part in enumerate(header["parts"])
            ),
            Sigmoid(*header["probability"]),
            Sigmoid(*header["owner_chance"]),
            header["quality"],
            header["source_weights"],
            header["details"],
        )

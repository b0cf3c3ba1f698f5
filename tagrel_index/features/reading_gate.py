"""Telling from a picture's vector whether it is worth reading, and how closely.

Each score is the image-text model's mean logit for some phrases, less its mean for pictures that have no words. The
phrases and both thresholds were chosen on the pictures that `python -m benchmarks.words gate --choose` draws from.
"""

from enum import IntEnum
from functools import lru_cache

import numpy as np

from tagrel_index.features.extractor import Floats
from tagrel_index.features.sets import FeatureSet

_WRITING = (
    "a sign with words on it", "an advertisement", "a banner with a slogan", "a bus or truck with writing on it",
    "a sponsor's advertising board", "a photo with a printed slogan", "a package with a brand name",
    "letters and numbers", "a shirt with lettering", "a shop front with a sign",
)  # fmt: skip
_PAGES = (
    "a document", "a page of text", "a receipt", "a screenshot", "a scanned page", "a form", "a table of figures",
    "a presentation slide", "a printed letter",
)  # fmt: skip
_WORDLESS = (
    "a photo", "a landscape", "a portrait of a person", "an animal", "a plant", "a room", "a painting",
    "an abstract pattern", "nature", "a close-up",
)  # fmt: skip
PHRASES = (*_WRITING, *_PAGES, *_WORDLESS)

GLANCE_FROM = -2.0
CLOSE_FROM = 3.0
MANY_LINES = 6
"""A glance that finds so many lines is followed by a close reading, for the smaller ones."""


class Effort(IntEnum):
    NONE = 0
    GLANCE = 1
    """The stored preview is read, which costs about a twentieth of a page."""
    CLOSE = 2
    """The file itself is read."""


def can_tell(features: FeatureSet) -> bool:
    """Whether the features have a text model that knows the phrases."""
    return features.has_names and bool(_directions(features).any())


def efforts(features: FeatureSet, vectors: Floats) -> list[Effort]:
    """What each picture is worth, for features that `can_tell`."""
    return [
        Effort.CLOSE if page >= CLOSE_FROM else Effort.GLANCE if writing >= GLANCE_FROM else Effort.NONE
        for writing, page in vectors @ _directions(features).T
    ]


@lru_cache(maxsize=2)
def _directions(features: FeatureSet) -> Floats:
    writing, pages, wordless = (features.embed_names(group).mean(axis=0) for group in (_WRITING, _PAGES, _WORDLESS))
    return np.asarray(features.logit_scale * np.array([writing - wordless, pages - wordless]), np.float32)

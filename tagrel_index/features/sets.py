"""A feature set: one or several extractors, joined into one vector with one identity."""

from __future__ import annotations

import importlib
import math
import pkgutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tagrel_index.errors import InputError
from tagrel_index.features import extractors
from tagrel_index.features.extractor import Extractor, Floats, Places

if TYPE_CHECKING:
    from PIL.Image import Image


def feature_set(name: str, model_folder: Path | None, cache: Path) -> FeatureSet:
    """The set called `name`: extractors joined by "+", such as "siglip2+dinov2", "sift2013" or "onnx:PATH".

    Published models come from `model_folder`, or from the hub when it is None. Their graphs are built into `cache`.
    """
    known: dict[str, type[Extractor]] = {}
    for module in pkgutil.iter_modules(extractors.__path__):
        known |= importlib.import_module(f"{extractors.__name__}.{module.name}").EXTRACTORS
    joined, colon, argument = name.partition(":")
    names = (joined + colon).split("+")
    if not known.keys() >= set(names) or len(set(names)) < len(names):
        choices = ", ".join(key.replace(":", ":PATH") for key in sorted(known))
        raise InputError(f"Unknown feature set {name!r}. Choose from {choices}, or join several as in siglip2+dinov2.")
    parts = [known[key](Places(cache, model_folder, argument)) for key in names]
    if len(parts) > 1 and any(part.histograms for part in parts):
        raise InputError(f"Feature set {name!r}: histograms of visual words cannot be joined to other features.")
    if len(parts) > 1 and any(part.has_windows for part in parts):
        raise InputError(f"Feature set {name!r}: features with windows cannot be joined to others.")
    return FeatureSet(name, parts)


class FeatureSet:
    """Describes images, and names when one of its extractors reads text. Get one from `feature_set`."""

    histograms: bool
    needs_codebook: bool
    has_names: bool
    has_windows: bool
    logit_scale: float
    logit_bias: float
    name_boundary: float

    def __init__(self, name: str, parts: Sequence[Extractor]) -> None:
        self.name = name
        self._parts = parts
        self._reader = next((part for part in parts if part.has_names), parts[0])
        self.histograms = parts[0].histograms
        self.needs_codebook = parts[0].needs_codebook
        self.has_windows = parts[0].has_windows
        self.has_names = self._reader.has_names
        self.logit_scale = self._reader.logit_scale
        self.logit_bias = self._reader.logit_bias
        self.name_boundary = self._reader.name_boundary

    @property
    def identity(self) -> str:
        """Vectors may be compared only when their sets have the same identity (and the same codebook)."""
        return "+".join(part.identity for part in self._parts)

    @property
    def width(self) -> int:
        """The length of a vector."""
        return sum(part.width for part in self._parts)

    def prepare(self) -> None:
        """Download the models and build their graphs, once per machine. Raises SetupError."""
        for part in self._parts:
            part.prepare()

    def learn_codebook(self, images: Iterable[Image]) -> bytes:
        """The visual words that `describe` needs when `needs_codebook`. A few hundred images are enough."""
        return self._parts[0].learn_codebook(images)

    def describe(self, image: Image, codebook: bytes | None = None) -> Floats:
        """The vector, shape (d,), of an upright RGB image."""
        return _join([part.weight * part.describe(image, codebook) for part in self._parts])

    def pixels_wanted(self, image: Image) -> int:
        """The longer side at which to decode a picture that is `image` at the usual size: more, for a long one."""
        return max(part.pixels_wanted(image) for part in self._parts)

    def look(self, image: Image, codebook: bytes | None = None) -> tuple[Floats, np.void | None]:
        """The vector of an upright RGB image, and its windows if the set has them, from one pass of the models."""
        return self._parts[0].look(image) if self.has_windows else (self.describe(image, codebook), None)

    @property
    def window_axes(self) -> Floats | None:
        """(d, bits), if the set has windows. A row of `embed_names` times these gives weights on a window's signs."""
        frame = self._parts[0].window_frame
        return frame.axes if frame else None

    def on_windows(self, vector: Floats) -> Floats:
        """Weights on a window's signs, which are the higher the more the window is like the picture of this vector."""
        if (frame := self._parts[0].window_frame) is None:
            raise InputError(f"The features {self.name} have no windows; regions has.")
        return np.asarray(vector @ frame.axes - frame.origin, np.float32)

    @property
    def batches(self) -> bool:
        """Whether the models run on a GPU, where `describe_all` gives them many images at once."""
        return all(part.batches for part in self._parts)

    def describe_all(self, images: Sequence[Image], codebook: bytes | None = None) -> Floats:
        """The vectors, shape (images, d), of one or more upright RGB images."""
        return _join([part.weight * part.describe_all(images, codebook) for part in self._parts])

    def embed_names(self, texts: Sequence[str]) -> Floats:
        """Rows, shape (texts, d), such that `describe(image) @ row` is the cosine between the image and the text.

        A text with nothing that the model can read gets a zero row. The text model is in memory only during the call.
        """
        rows = self._reader.embed_names(texts) * (len(self._parts) / self._reader.weight)
        return _join(
            [rows if part is self._reader else np.zeros((len(rows), part.width), np.float32) for part in self._parts]
        )


def _join(parts: Sequence[Floats]) -> Floats:
    return np.asarray(np.concatenate(parts, axis=-1) / math.sqrt(len(parts)), np.float32)

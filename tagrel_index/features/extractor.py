"""What an extractor is. A feature set joins one or several."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tagrel_index.errors import InputError
from tagrel_index.scoring.windows import WindowFrame

if TYPE_CHECKING:
    from PIL.Image import Image

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Places:
    """Where an extractor finds its files."""

    cache: Path
    model_folder: Path | None = None  # None: published models come from the hub
    argument: str = ""  # what follows the colon in a name such as onnx:PATH


class Extractor(ABC):
    """Turns an image into a vector. Making one is cheap: heavy imports and models load on first use."""

    histograms = False  # the vectors are counts of visual words, not an embedding
    needs_codebook = False
    has_names = False  # text can be embedded beside the images
    logit_scale = 0.0
    logit_bias = 0.0
    name_boundary = 0.0  # the logit at which a bare name is as likely true as not
    weight = 1.0  # the factor on this extractor's part of a feature set's vector
    has_windows = False  # `look` also describes parts of the picture

    def __init__(self, places: Places) -> None:
        self.places = places

    @property
    @abstractmethod
    def identity(self) -> str:
        """Everything that decides the vectors, and nothing that depends on the machine."""

    @property
    @abstractmethod
    def width(self) -> int:
        """The length of a vector."""

    @abstractmethod
    def prepare(self) -> None:
        """Fetch or check whatever `describe` needs. Quick when there is nothing to do."""

    @abstractmethod
    def describe(self, image: Image, codebook: bytes | None) -> Floats:
        """The vector of an upright RGB image."""

    @property
    def batches(self) -> bool:
        """Whether `describe_all` is worth waiting for. If so, it must not refuse any image."""
        return False

    def describe_all(self, images: Sequence[Image], codebook: bytes | None) -> Floats:
        """The vectors of several images, shape (images, width)."""
        return np.array([self.describe(image, codebook) for image in images])

    def pixels_wanted(self, image: Image) -> int:
        """The longer side at which to decode a picture that is `image` at the usual size."""
        return max(image.size)

    def look(self, image: Image) -> tuple[Floats, np.void]:
        """The vector and the windows of an upright RGB image."""
        raise InputError("These features have no windows; regions has.")

    @property
    def window_frame(self) -> WindowFrame | None:
        return None

    def learn_codebook(self, images: Iterable[Image]) -> bytes:
        raise InputError("These features have no codebook; sift2013 and sift2014 have one.")

    def embed_names(self, texts: Sequence[str]) -> Floats:
        """Unit vectors in the images' space; a zero row for a text that the model cannot read."""
        raise InputError("These features cannot read text. Use a feature set with siglip, such as siglip2+dinov2.")


def unit(vectors: NDArray[Any]) -> Floats:
    """Scale along the last axis to length 1. Zero stays zero."""
    vectors = np.asarray(vectors, np.float32)
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-20), np.float32)

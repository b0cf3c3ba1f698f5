"""The user's own image model, as one ONNX file. docs/features.md gives the convention that it follows."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tagrel_index.errors import InputError, SetupError
from tagrel_index.features.extractor import Extractor, Floats, unit
from tagrel_index.features.sessions import open_session
from tagrel_index.limits import MAX_VECTOR_WIDTH

if TYPE_CHECKING:
    from PIL.Image import Image

DEFAULT_SIDE = 224


@dataclass(frozen=True)
class _Loaded:
    session: Any
    size: tuple[int, int]  # width, height
    mean: Floats
    deviation: Floats

    def run(self, pixels: Floats) -> Floats:
        planes = ((pixels - self.mean) / self.deviation).transpose(2, 0, 1)[None]
        outputs = self.session.run(None, {self.session.get_inputs()[0].name: planes})
        return np.asarray(outputs[0], np.float32).ravel()

    @cached_property
    def width(self) -> int:
        return len(self.run(np.zeros((*self.size[::-1], 3), np.float32)))


class UserModel(Extractor):
    @property
    def _path(self) -> Path:
        return Path(self.places.argument).expanduser()

    def _read(self) -> bytes:
        try:
            return self._path.read_bytes()
        except OSError as error:
            raise SetupError(f"Cannot read the image model {self._path}: {error.strerror}. Check onnx:PATH.") from error

    @cached_property
    def identity(self) -> str:
        return f"onnx-{hashlib.sha256(self._read()).hexdigest()[:16]}"

    @property
    def width(self) -> int:
        return self._model.width

    def prepare(self) -> None:
        if not 0 < self.width <= MAX_VECTOR_WIDTH:
            raise SetupError(
                f"{self._path} gives {self.width:,} numbers per image; the limit is {MAX_VECTOR_WIDTH:,}. "
                "Make its first output a pooled vector."
            )

    @cached_property
    def _model(self) -> _Loaded:
        content = self._read()
        try:
            session = open_session(content)
            shapes = [each.shape for each in session.get_inputs()]
            if len(shapes) != 1 or len(shapes[0]) != 4:
                raise ValueError(f"its inputs have shapes {shapes}")
            height, width = (side if isinstance(side, int) else DEFAULT_SIDE for side in shapes[0][2:])
            metadata = session.get_modelmeta().custom_metadata_map
            mean, deviation = (
                np.array(metadata.get(key, default).split(","), np.float32)
                for key, default in (("mean", "0"), ("std", "1"))
            )
            model = _Loaded(session, (width, height), mean, deviation)
            _ = model.width  # a trial run, so that a fault is blamed on the model and not on an image
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise SetupError(
                f"Cannot use {self._path} ({' '.join(str(error).split())}). "
                "It must be a single ONNX file with one float32 input of shape (1, 3, height, width)."
            ) from error
        return model

    def describe(self, image: Image, codebook: bytes | None) -> Floats:
        from PIL.Image import Resampling

        pixels = np.asarray(image.resize(self._model.size, Resampling.BICUBIC), np.float32)
        vector = self._model.run(pixels / np.float32(255))
        if not np.isfinite(vector).all():
            raise InputError(f"{self._path.name} gave a vector that is not finite for this image.")
        return unit(vector)


EXTRACTORS = {"onnx:": UserModel}

"""Extractors whose graphs are built from published weights, once per machine."""

from __future__ import annotations

import hashlib
import importlib
import logging
import shutil
import subprocess
import sys
from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tagrel_index.errors import SetupError
from tagrel_index.features.extractor import Extractor, Floats, Places
from tagrel_index.features.published import PublishedFile
from tagrel_index.features.sessions import device, open_session

if TYPE_CHECKING:
    from PIL.Image import Image

log = logging.getLogger(__name__)

# Raise one when its files change and the vectors do not: caches are rebuilt, and collections are kept.
GRAPH_FORMATS = {"int8": 1, "float32": 2}


class Pretrained(Extractor):
    """A vision transformer. It runs in int8 on a CPU and in float32 on a GPU, which has no fast path for that int8."""

    name: str
    files: tuple[PublishedFile, ...]  # the weights first
    side: int  # images are squeezed to side x side pixels

    def __init__(self, places: Places, int8: bool | None = None) -> None:
        super().__init__(places)
        self._int8 = int8

    @classmethod
    @abstractmethod
    def build(cls, files: list[Path], folder: Path, int8: bool) -> None:
        """Write image.onnx, and whatever else the extractor runs, into `folder`."""

    @abstractmethod
    def pool(self, tokens: Floats) -> Floats:
        """An image's vector, from the tokens that image.onnx gives for it."""

    @property
    def batches(self) -> bool:
        """Not in int8, which takes its scale from the whole input: a vector must not depend on its batch."""
        return device().is_gpu if self._int8 is None else not self._int8

    @property
    def identity(self) -> str:
        return f"{self.name}-{self.files[0].sha256[:8]}-{self.side}px-int8"

    @cached_property
    def folder(self) -> Path:
        """The built graphs. Asking for them builds them."""
        form = "float32" if self.batches else "int8"
        version = hashlib.sha256(f"{self.identity} {GRAPH_FORMATS[form]}".encode()).hexdigest()[:8]
        folder = self.places.cache / f"{self.name}-{form}-{version}"
        if not folder.is_dir():
            from filelock import FileLock

            try:
                self.places.cache.mkdir(parents=True, exist_ok=True)
                with FileLock(self.places.cache / f"{self.name}.lock"):
                    if not folder.is_dir():
                        self._build_apart(folder, int8=not self.batches)
            except OSError as error:
                raise SetupError(f"Cannot build {self.name} in {self.places.cache}: {error}") from error
        return folder

    def prepare(self) -> None:
        log.debug("%s is in %s", self.name, self.folder)

    def _build_apart(self, folder: Path, int8: bool) -> None:
        """Build in a process of its own, which takes its memory with it, and show the folder only when it is whole."""
        downloads = self.places.cache / f"{self.name}-download"
        files = [file.locate(self.places.model_folder, downloads) for file in self.files]
        log.info("Building %s for this machine (once) in %s", self.name, self.places.cache)
        partial = self.places.cache / f"{self.name}-partial"
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
        kind = type(self)
        command = [sys.executable, "-P", "-m", __name__, kind.__module__, kind.__name__, str(int8), str(partial)]
        built = subprocess.run([*command, *map(str, files)], capture_output=True, text=True, check=False)
        if built.returncode:
            cause = built.stderr.strip().rpartition("\n")[2] or f"exit status {built.returncode}"
            raise SetupError(
                f"Cannot build {self.name} ({cause}). It needs 1 GB of memory and 2 GB in {partial.parent}."
            )
        partial.rename(folder)
        shutil.rmtree(downloads, ignore_errors=True)

    def open_graph(self, name: str) -> Any:
        path = self.folder / name
        try:
            return open_session(path)
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise SetupError(f"Cannot load {path}. Delete {self.folder}, and it will be built again.") from error

    @cached_property
    def image_graph(self) -> Any:
        return self.open_graph("image.onnx")

    def describe(self, image: Image, codebook: bytes | None = None) -> Floats:
        vector: Floats = self.describe_all([image], codebook)[0]
        return vector

    def describe_all(self, images: Sequence[Image], codebook: bytes | None = None) -> Floats:
        from PIL.Image import Resampling

        pixels = np.array([image.resize((self.side, self.side), Resampling.BICUBIC) for image in images], np.float32)
        pixels /= 255
        outputs = (self.image_graph.run(None, {"pixels": own})[0] for own in ([pixels] if self.batches else pixels))
        return np.array([self.pool(tokens) for output in outputs for tokens in output])


if __name__ == "__main__":
    module, extractor, quantised, target, *sources = sys.argv[1:]
    getattr(importlib.import_module(module), extractor).build([*map(Path, sources)], Path(target), quantised == "True")

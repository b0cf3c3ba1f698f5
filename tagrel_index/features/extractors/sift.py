"""The papers' features: histograms of densely sampled SIFT descriptors, quantised to a codebook of visual words."""

from __future__ import annotations

import io
from collections.abc import Iterable
from functools import cached_property, lru_cache
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tagrel_index.errors import InputError, SetupError
from tagrel_index.features.extractor import Extractor, Floats

if TYPE_CHECKING:
    from PIL.Image import Image

LONGEST_SIDE = 256
STEP = 6
PATCHES = (16, 24)  # pixels across one descriptor
CODEBOOK_IMAGES = 500
DESCRIPTORS_PER_WORD = 30


class Sift2013(Extractor):
    """1,024 words over the whole image. A vector sums to 1."""

    histograms = True
    needs_codebook = True
    words = 1024
    stripes = 0  # horizontal bands that get a histogram of their own, after that of the whole image

    @property
    def identity(self) -> str:
        return f"sift-{self.words}words-{self.stripes}stripes-{LONGEST_SIDE}px-step{STEP}"

    @property
    def width(self) -> int:
        return self.words * (1 + self.stripes)

    @cached_property
    def _opencv(self) -> Any:
        try:
            import cv2
        except ImportError as error:
            raise SetupError("Dense SIFT needs OpenCV. In tagrel's folder, run: pip install '.[sift]'") from error
        cv2.setNumThreads(1)
        return cv2

    def prepare(self) -> None:
        self._opencv.SIFT_create()

    def descriptors(self, image: Image) -> tuple[Floats, Floats]:
        """The descriptors (n, 128), and the height of each in the image, from 0 at the top to 1."""
        shrink = min(1.0, LONGEST_SIDE / max(image.size))
        width, height = (max(max(PATCHES), round(side * shrink)) for side in image.size)
        grey = np.asarray(image.convert("L").resize((width, height)))
        points = [
            self._opencv.KeyPoint(x, y, patch / 6, 0)  # OpenCV's descriptor spans six times a point's size
            for patch in PATCHES
            for y in range(patch // 2, height - patch // 2 + 1, STEP)
            for x in range(patch // 2, width - patch // 2 + 1, STEP)
        ]
        points, descriptors = self._opencv.SIFT_create().compute(grey, points)
        return descriptors, np.array([point.pt[1] / height for point in points], np.float32)

    def learn_codebook(self, images: Iterable[Image]) -> bytes:
        from sklearn.cluster import MiniBatchKMeans

        found = [self.descriptors(image)[0].astype(np.uint8) for image in islice(images, CODEBOOK_IMAGES)]
        if not found:
            raise InputError("A codebook of visual words needs at least one readable image.")
        sample = np.random.default_rng(0).permutation(np.concatenate(found))[: DESCRIPTORS_PER_WORD * self.words]
        words = np.unique(sample, axis=0)
        if len(words) > self.words:  # else a small folder: each descriptor is a word, and the other bins stay empty
            clusters = MiniBatchKMeans(
                self.words, init="random", n_init=1, batch_size=8192, max_iter=8, compute_labels=False, random_state=0
            )
            words = np.rint(clusters.fit(words.astype(np.float32)).cluster_centers_).astype(np.uint8)
        stream = io.BytesIO()
        np.save(stream, words)
        return stream.getvalue()

    def describe(self, image: Image, codebook: bytes | None) -> Floats:
        if codebook is None:
            raise InputError("Dense SIFT needs a codebook: call learn_codebook first.")
        return self.histogram(*self.descriptors(image), codebook)

    def histogram(self, descriptors: Floats, heights: Floats, codebook: bytes) -> Floats:
        words, half_squares = _read_codebook(bytes(codebook))
        # Whole numbers below 2**23 throughout, so float32 is exact and every BLAS picks the same word.
        bins: NDArray[np.intp] = (descriptors @ words.T - half_squares).argmax(axis=1)
        if self.stripes:
            bins = np.concatenate([bins, bins + self.words * (1 + (heights * self.stripes).astype(np.intp))])
        return (np.bincount(bins, minlength=self.width) / len(bins)).astype(np.float32)


class Sift2014(Sift2013):
    """4,000 words in a 1x1 + 1x3 pyramid. The two levels weigh the same."""

    words = 4000
    stripes = 3


@lru_cache(maxsize=2)
def _read_codebook(codebook: bytes) -> tuple[Floats, Floats]:
    words = np.load(io.BytesIO(codebook)).astype(np.float32)
    return words, (words**2).sum(axis=1) / 2


EXTRACTORS = {"sift2013": Sift2013, "sift2014": Sift2014}

"""The knots that every lookup table of a feature set shares, so that tables merge by addition."""

from dataclasses import dataclass

import numpy as np

from tagrel_index.arrays import Floats
from tagrel_index.scoring.blob import pack, unpack

SEGMENTS = 50
_MAGIC = b"TAGRELGR"


@dataclass(frozen=True, eq=False)
class Grid:
    """Dimension i is cut into 50 segments of length `step[i]`, from `low[i]`. Values outside are clamped.

    The intersection kernel is `scale * sum(min(x - low, y - low))`.
    """

    low: Floats
    step: Floats
    scale: float

    @classmethod
    def fit(cls, vectors: Floats, histograms: bool) -> "Grid":
        """Span the vectors (n, d). Histograms are scaled to a mean sum of 1, embeddings to a mean L1 distance of 2."""
        vectors = np.asarray(vectors, dtype=np.float32)
        low = np.zeros_like(vectors[0]) if histograms else vectors.min(axis=0)
        span = vectors.max(axis=0) - low
        some = vectors[np.random.default_rng(0).permutation(len(vectors))[:500]].astype(np.float64)
        size = some.sum(axis=1).mean() if histograms else np.abs(some - np.roll(some, 1, axis=0)).sum(axis=1).mean() / 2
        # A dimension that is constant so far may vary in later images.
        span = np.where(span > 0, span, span.max() or 1.0)
        return cls(low, (span / SEGMENTS).astype(np.float32), float(1 / size) if size > 0 else 1.0)

    def positions(self, vectors: Floats) -> Floats:
        """Where each value lies, in segments from 0 to 50."""
        positions = np.subtract(vectors, self.low, dtype=np.float32)
        positions /= self.step
        return np.clip(positions, 0, SEGMENTS, out=positions)

    def to_bytes(self) -> bytes:
        return pack(_MAGIC, {"scale": self.scale}, {"low": self.low, "step": self.step})

    @classmethod
    def from_bytes(cls, blob: bytes | memoryview) -> "Grid":
        header, arrays = unpack(_MAGIC, blob)
        return cls(arrays["low"], arrays["step"], header["scale"])

"""Scoring a batch of images against many models at once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tagrel_index.arrays import Floats, Ints
from tagrel_index.errors import InputError
from tagrel_index.scoring.grid import Grid
from tagrel_index.scoring.model import TagModel, logistic


@dataclass
class Scores:
    """Three float32 arrays of shape (images, models)."""

    score: Floats
    probability: Floats
    owner_chance: Floats

    def columns(self, chosen: Ints) -> "Scores":
        """The scores of some of the models, which are in rising order."""
        if len(chosen) == self.score.shape[1]:
            return self
        return Scores(*(np.take(values, chosen, axis=1, mode="clip") for values in vars(self).values()))


class Scorer:
    """Models packed for speed: weight vectors go through BLAS, lookup tables through a compiled loop."""

    def __init__(self, models: Sequence[TagModel], grid: Grid | None = None) -> None:
        parts = [part for model in models for part in model.parts]
        self._widths = {len(part.values) for part in parts}
        self._starts = np.cumsum([0] + [len(model.parts) for model in models])[:-1]
        self._bias = np.array([part.bias for part in parts], dtype=np.float32)
        self._squashed = np.flatnonzero([part.share is not None for part in parts])
        self._shares = np.array([part.share for part in parts if part.share is not None], dtype=np.float32)
        self._probability = np.array([model.probability for model in models], dtype=np.float32).reshape(-1, 2).T.copy()
        self._chance = np.array([model.owner_chance for model in models], dtype=np.float32).reshape(-1, 2).T.copy()
        self._linear = np.array([part.values.ndim == 1 for part in parts], dtype=bool)
        self._weights = np.array([part.values for part in parts if part.values.ndim == 1], dtype=np.float32)
        self._tables = None
        self.nbytes: int = self._weights.nbytes
        if not self._linear.all():
            if grid is None or self._widths != {len(grid.low)}:
                raise ValueError("models with the intersection kernel need the grid that they were trained on")
            from tagrel_index.scoring.tables import Tables  # numba is slow to import, and weight vectors do without

            self._tables = Tables([part.values for part in parts if part.values.ndim == 2], grid)
            self.nbytes += self._tables.nbytes

    def score(self, vectors: Floats) -> Scores:
        """Score vectors of shape (images, d)."""
        vectors = np.asarray(vectors, dtype=np.float32)
        if vectors.ndim != 2 or self._widths - {vectors.shape[1]}:
            raise InputError(f"the models take vectors of width {sorted(self._widths)}, not of shape {vectors.shape}")
        score = self._decide(vectors) + self._bias
        if len(self._squashed):
            score[:, self._squashed] = self._shares * logistic(score[:, self._squashed])
            score = np.add.reduceat(score, self._starts, axis=1)
        return Scores(
            score,
            logistic(score * self._probability[0] + self._probability[1]),
            logistic(score * self._chance[0] + self._chance[1]),
        )

    def _decide(self, vectors: Floats) -> Floats:
        if self._tables is None:
            return vectors @ self._weights.reshape(-1, vectors.shape[1]).T
        if not self._linear.any():
            return self._tables.score(vectors)
        decisions = np.empty((len(vectors), len(self._linear)), dtype=np.float32)
        decisions[:, self._linear] = vectors @ self._weights.T
        decisions[:, ~self._linear] = self._tables.score(vectors)
        return decisions

"""Scoring a batch of images against many models at once."""

from collections.abc import Sequence

import numpy as np

from tagrel_index.arrays import Floats, Ints
from tagrel_index.errors import InputError
from tagrel_index.scoring.families import Fields, Parents, reconcile
from tagrel_index.scoring.grid import Grid
from tagrel_index.scoring.model import TagModel, TagProfile, fields_of, logistic
from tagrel_index.scoring.scores import Scores as Scores
from tagrel_index.scoring.windows import BITS, Windows, packed_boxes


class Scorer:
    """Models packed for speed: weight vectors go through BLAS, lookup tables and windows through compiled loops.

    Its scores are reconciled over the hierarchy that the models were trained with, and over each field of which it
    holds every value. With `reconciled=False` each model speaks alone, for a caller that will use `reconcile` itself.
    """

    def __init__(self, models: Sequence[TagModel], grid: Grid | None = None, *, reconciled: bool = True) -> None:
        profiles = [model.profile for model in models]
        # Two versions of one tag are there to be compared, and must not compete.
        reconciled &= len({profile.tag for profile in profiles}) == len(profiles)
        self._families = (_whole_fields(profiles), _parents(profiles)) if reconciled else ({}, {})
        self._competing = np.flatnonzero([profile.rivals > 0 for profile in profiles])
        self._text_shifts = np.array([profile.text_shifts for profile in profiles], np.float32).reshape(-1, 2).T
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
        self._windowed = np.flatnonzero([part.windows is not None for part in parts])
        self._window_gains = np.array([parts[place].window_gain for place in self._windowed], dtype=np.float32)
        self.has_windows = bool(len(self._windowed))
        if self.has_windows:
            from tagrel_index.scoring.signs import SignWeights

            self._signs = SignWeights(
                np.array([parts[place].windows for place in self._windowed]).reshape(len(self._windowed), BITS)
            )
            self.nbytes += self._signs.nbytes

    def score(self, vectors: Floats, mentions: Ints | None = None, windows: Windows | None = None) -> Scores:
        """Score vectors of shape (images, d).

        `mentions` (images, models) adds the images' own texts: 1 where one mentions the tag, -1 where it mentions only
        other tags, and 0 for an image whose text mentions none. Models that learned from `windows` need them here too.
        """
        vectors = np.asarray(vectors, dtype=np.float32)
        if vectors.ndim != 2 or self._widths - {vectors.shape[1]}:
            raise InputError(f"the models take vectors of width {sorted(self._widths)}, not of shape {vectors.shape}")
        score = self._decide(vectors) + self._bias
        box = self._add_windows(score, windows) if self.has_windows else None
        if len(self._squashed):
            score[:, self._squashed] = self._shares * logistic(score[:, self._squashed])
            score = np.add.reduceat(score, self._starts, axis=1)
        if mentions is not None:
            score += (mentions > 0) * self._text_shifts[0] + (mentions < 0) * self._text_shifts[1]
        claim = score * self._probability[0] + self._probability[1]
        probability = logistic(claim)
        claim[:, self._competing] = score[:, self._competing]
        chance = logistic(score * self._chance[0] + self._chance[1])
        return reconcile(Scores(score, probability, chance, claim, box), *self._families)

    def _add_windows(self, decisions: Floats, windows: Windows | None) -> Ints:
        """Add what the windows say to the parts' decisions, and return each model's best box."""
        if windows is None or len(windows) != len(decisions):
            raise InputError("these models look at windows, so give each image's too; `FeatureSet.look` returns them")
        pooled, best = self._signs.pooled(windows)
        decisions[:, self._windowed] += pooled * self._window_gains
        box = np.zeros((len(windows), len(self._starts)), dtype=np.int32)
        box[:, np.searchsorted(self._starts, self._windowed, side="right") - 1] = packed_boxes(windows, best)
        return box

    def _decide(self, vectors: Floats) -> Floats:
        if self._tables is None:
            return vectors @ self._weights.reshape(-1, vectors.shape[1]).T
        if not self._linear.any():
            return self._tables.score(vectors)
        decisions = np.empty((len(vectors), len(self._linear)), dtype=np.float32)
        decisions[:, self._linear] = vectors @ self._weights.T
        decisions[:, ~self._linear] = self._tables.score(vectors)
        return decisions


def _whole_fields(profiles: Sequence[TagProfile]) -> Fields:
    """The fields with no value missing. The images of a missing one would be shared out among the others."""
    return {
        name: columns
        for name, columns in fields_of(profiles).items()
        if all(profiles[column].rivals < len(columns) for column in columns)
    }


def _parents(profiles: Sequence[TagProfile]) -> Parents:
    columns = {profile.tag: column for column, profile in enumerate(profiles)}
    return {
        column: [columns[tag] for tag in profile.ancestors if tag in columns]
        for column, profile in enumerate(profiles)
        if profile.ancestors
    }

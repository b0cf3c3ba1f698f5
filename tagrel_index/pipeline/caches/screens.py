"""Sparing a release of a few models from reading the vectors of images that they leave under the floor."""

from collections.abc import Sequence

import numpy as np
from sqlalchemy import Connection

from tagrel_index.pipeline.caches.scorers import Scorers
from tagrel_index.scoring.screening import Screen, can_screen
from tagrel_index.store.database.connection import call
from tagrel_index.store.inputs import feature_sets, sketches, vectors
from tagrel_index.store.inputs.feature_sets import StoredSet
from tagrel_index.store.models import model_versions
from tagrel_index.store.models.releases import Entry, Range

MOST_MODELS = 16
"""With more, most images come near some model's floor."""
KNOWN_IMAGES = 1000
KNOWN_POSITIVES = 200
"""Of each model."""


class Screens:
    """Keeps the screen of the release under way."""

    def __init__(self, scorers: Scorers) -> None:
        self._scorers = scorers
        self._made_for: list[Entry] = []
        self._screen: Screen | None = None

    def ruled_out(self, db: Connection, staged: list[Entry], span: Range) -> set[int]:
        """Images of the range that every one of these entries leaves under its floor. It need not find them all."""
        stored = next((own for own in feature_sets.all_sets(db) if staged and own.id == staged[0].feature_set_id), None)
        if stored is None:
            return set()
        if staged != self._made_for:
            self._screen, self._made_for = self._make(db, stored, staged), staged
        if self._screen is None:
            return set()
        ids, signs = sketches.read_signs(db, stored, span.first_image, span.last_image)
        is_near = self._screen.may_reach_a_floor(signs)
        near, levels = sketches.read_levels(db, stored, ids[is_near])
        return {*ids[~is_near].tolist(), *near[~self._screen.may_reach_a_floor(levels)].tolist()}

    def _make(self, db: Connection, stored: StoredSet, staged: Sequence[Entry]) -> Screen | None:
        # In a family, a tag's probability also depends on the other tags' scores.
        if len(staged) > MOST_MODELS or any(entry.family for entry in staged) or not call(db, "_is_large"):
            return None
        frame = sketches.frame(db, stored.id)
        opened = [model for entry in staged if (model := self._scorers.read(db, entry.model_id)) and can_screen(model)]
        if frame is None or len(opened) < len(staged):
            return None
        positives = model_versions.some_positives(db, [entry.model_id for entry in staged], KNOWN_POSITIVES)
        known = np.union1d(vectors.shuffled(db, stored.id, KNOWN_IMAGES)[0], np.array(positives, dtype=np.int64))
        return Screen(opened, [entry.floor for entry in staged], frame, vectors.read(db, stored, known)[1])

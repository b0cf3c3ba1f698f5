"""The images of which a person wrote or judged a tag of the short release under way."""

from collections.abc import Sequence

import numpy as np
from sqlalchemy import Connection

from tagrel_index.arrays import Mask
from tagrel_index.store.inputs.vectors import Ids
from tagrel_index.store.models.releases import Entry, Range
from tagrel_index.store.results import scores


class SpokenImages:
    """They are read once for a release. Whatever is written later has its image scored by a job of its own."""

    def __init__(self) -> None:
        self._read_for: object = None
        self._ids: Ids = np.empty(0, dtype=np.int64)

    def among(self, db: Connection, span: Range, staged: Sequence[Entry], image_ids: Ids) -> Mask:
        # The time tells a release from one that has its number in a restored database.
        if self._read_for != (span.release_id, span.opened_at):
            self._ids = scores.spoken_images(db, [entry.name for entry in staged])
            self._read_for = span.release_id, span.opened_at
        return np.searchsorted(self._ids, image_ids) < np.searchsorted(self._ids, image_ids, side="right")

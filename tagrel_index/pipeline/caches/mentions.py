"""What a batch of images' own texts mention, as a `Scorer` takes it."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from sqlalchemy import Connection

from tagrel_index.arrays import Ints
from tagrel_index.scoring.model import TagProfile
from tagrel_index.store.inputs.vectors import Ids
from tagrel_index.store.vocabulary import evidence


class Mentions:
    """They are read once, and only if some model has learned to trust texts."""

    def __init__(self, db: Connection, image_ids: Ids | None, tag_of_model: Mapping[int, int]) -> None:
        self._db, self._tag_of_model = db, tag_of_model
        self._image_ids = np.empty(0, dtype=np.int64) if image_ids is None else image_ids

    @cached_property
    def _pairs(self) -> Any:
        return evidence.mentions(self._db, self._image_ids)

    def matrix(self, model_ids: Sequence[int], profiles: Sequence[TagProfile]) -> Ints | None:
        """(images, models), or None when it would change no score."""
        if not (len(self._image_ids) and any(any(profile.text_shifts) for profile in profiles) and len(self._pairs)):
            return None
        order = np.argsort(self._image_ids)
        rows = order[np.searchsorted(self._image_ids, self._pairs["image_id"], sorter=order)]
        # A tag has two models while a new one is staged.
        tag_ids, columns = np.unique([self._tag_of_model[model] for model in model_ids], return_inverse=True)
        by_tag = np.zeros((len(self._image_ids), len(tag_ids)), dtype=np.int8)
        by_tag[rows] = -1
        ours = np.isin(self._pairs["tag_id"], tag_ids)
        by_tag[rows[ours], np.searchsorted(tag_ids, self._pairs["tag_id"][ours])] = 1
        return by_tag[:, columns]

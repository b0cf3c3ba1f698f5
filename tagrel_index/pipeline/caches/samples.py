"""The uniform sample of a collection that is held in memory, and its HNSW index."""

import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from sqlalchemy import Connection

from tagrel_index.arrays import Ints
from tagrel_index.evidence.collection import MAX_SAMPLE
from tagrel_index.evidence.neighbours import NeighbourIndex, neighbour_count, neighbour_rows
from tagrel_index.store import feature_sets
from tagrel_index.store.feature_sets import Ids, StoredSet, Vectors

MAX_BYTES = 400 << 20
CHUNK = 1000
STALE_SHARE = 0.02


@dataclass(frozen=True)
class _Graph:
    ids: Ids
    revisions: Ids
    neighbours: Ints


@dataclass(eq=False)
class Sample:
    """Every image of a small collection, and a fixed share of a large one, in order of id."""

    ids: Ids
    revisions: Ids
    vectors: Vectors
    whole: bool
    folder: Path
    graph: _Graph | None
    """The neighbours as last searched for in full, perhaps of an earlier sample."""

    @cached_property
    def index(self) -> NeighbourIndex:
        index = NeighbourIndex(self.folder)
        index.sync(self.ids, self.revisions, lambda ids: self.vectors[np.searchsorted(self.ids, ids)])
        return index

    @cached_property
    def neighbours(self) -> Ints:
        """While few images have changed, only theirs are searched for, so that an upload does not slow a retraining."""
        if self.graph:
            _, ours, theirs = np.intersect1d(self.ids, self.graph.ids, assume_unique=True, return_indices=True)
            same = self.revisions[ours] == self.graph.revisions[theirs]
            if same.sum() >= (1 - STALE_SHARE) * max(len(self.ids), len(self.graph.ids)):
                return self._mended(self.graph.neighbours, ours[same], theirs[same])
        found = neighbour_rows(self.index, self.ids, self.vectors, neighbour_count(len(self.ids)))
        self.graph = _Graph(self.ids, self.revisions, found)
        return found

    def _mended(self, earlier: Ints, ours: Ints, theirs: Ints) -> Ints:
        renumbered = np.full(len(earlier) + 1, -1, dtype=np.int32)
        renumbered[theirs] = ours
        neighbours = np.empty((len(self.ids), earlier.shape[1]), dtype=np.int32)
        neighbours[ours] = renumbered[earlier[theirs]]
        new = np.setdiff1d(np.arange(len(self.ids)), ours)
        found = self.nearest_rows(self.vectors[new], earlier.shape[1])
        neighbours[new] = np.where(found == new[:, None], -1, found)
        return neighbours

    def nearest_rows(self, vectors: Vectors, count: int) -> Ints:
        found = self.index.query(vectors, count)
        return np.where(found < 0, -1, np.searchsorted(self.ids, found)).astype(np.int32)


class Samples:
    def __init__(self, home: Path) -> None:
        self._folder = home / "neighbours"
        self._last: Sample | None = None

    def current(self, db: Connection, stored: StoredSet) -> Sample:
        """The sample as it is now. Only new and changed vectors are read."""
        limit = _limit(stored)
        ids, revisions = feature_sets.shuffled(db, stored.id, limit)
        folder = self._folder / stored.token
        last = self._last if self._last and self._last.folder == folder else None
        if last and np.array_equal(revisions, last.revisions) and np.array_equal(ids, last.ids):
            return last
        vectors = np.empty((len(ids), stored.width or 1), dtype=np.float32)
        filled = np.zeros(len(ids), dtype=bool)
        if last:
            _, ours, theirs = np.intersect1d(revisions, last.revisions, return_indices=True)
            vectors[ours], filled[ours] = last.vectors[theirs], True
        missing = ids[~filled]
        for start in range(0, len(missing), CHUNK):
            found, read = feature_sets.read_vectors(db, stored, missing[start : start + CHUNK])
            rows = np.searchsorted(ids, found)
            vectors[rows], filled[rows] = read, True
        whole = len(ids) < limit
        if not filled.all():  # deleted while we read
            ids, revisions, vectors = ids[filled], revisions[filled], vectors[filled]
        self._last = Sample(ids, revisions, vectors, whole, folder, last.graph if last else None)
        return self._last

    def tidy(self, db: Connection) -> None:
        """Take deleted images out of this machine's index files, and remove the files of dropped feature sets."""
        sets = {stored.token: stored for stored in feature_sets.all_sets(db)}
        for folder in self._folder.glob("*"):
            if folder.name in sets:
                self.current(db, sets[folder.name]).index  # noqa: B018 (asking for it brings it up to date)
            else:
                shutil.rmtree(folder, ignore_errors=True)


def _limit(stored: StoredSet) -> int:
    return min(MAX_SAMPLE, MAX_BYTES // (4 * (stored.width or 1)))

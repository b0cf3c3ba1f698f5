"""The uniform sample of a collection that is held in memory, and its HNSW index."""

import shutil
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from sqlalchemy import Connection, Engine

from tagrel_index.arrays import Floats, Ints
from tagrel_index.evidence.collection import MAX_SAMPLE
from tagrel_index.evidence.neighbours import NeighbourIndex, neighbour_count, neighbour_rows
from tagrel_index.pipeline.caches.groups import first_copies
from tagrel_index.pipeline.caches.shared_rows import shared_rows
from tagrel_index.scoring.windows import WINDOWS, Windows
from tagrel_index.store.inputs import feature_sets, vectors, windows
from tagrel_index.store.inputs.feature_sets import StoredSet
from tagrel_index.store.inputs.vectors import Ids, Vectors

MAX_BYTES = 400 << 20
CHUNK = 1000
STALE_SHARE = 0.02
TRAINED_UP_TO = 10
"""A vector that is more than this many times as long as the usual one would outweigh all others in a training."""
ENOUGH_TO_COMPARE = 5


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
    oversized: dict[int, float]
    """The images that were left out for their vectors' lengths, with how many times the usual one each is."""
    copies: Ids
    """The images that were left out because an earlier one is their copy."""
    folder: Path
    graph: _Graph | None
    """The neighbours as last searched for in full, perhaps of an earlier sample."""
    windows: Windows | None = None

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
        count = neighbour_count(len(self.ids))
        found = shared_rows(
            self.folder / "rows",
            self.ids.tobytes() + self.revisions.tobytes(),
            len(self.ids),
            lambda rows: neighbour_rows(self.index, self.ids, self.vectors, count, rows),
        )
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

    def nearest_rows(self, matrix: Vectors, count: int) -> Ints:
        found = self.index.query(matrix, count)
        return np.where(found < 0, -1, np.searchsorted(self.ids, found)).astype(np.int32)


class Samples:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._last: Sample | None = None
        self._last_listing: object = None

    def current(self, db: Connection, stored: StoredSet, without_copies: bool = False) -> Sample:
        """The sample as it is now. Only new and changed vectors are read."""
        limit = min(MAX_SAMPLE, MAX_BYTES // (4 * (stored.width or 1)))
        ids, revisions = vectors.shuffled(db, stored.id, limit)
        distinct = np.unique(first_copies(db, ids, revisions)) if without_copies else np.arange(len(ids))
        ids, revisions, copies = ids[distinct], revisions[distinct], np.delete(ids, distinct)
        folder = _index_folders(self._home) / stored.token
        last = self._last if self._last and self._last.folder == folder else None
        listing = ids.tobytes(), revisions.tobytes(), copies.tobytes()
        if last and listing == self._last_listing:
            return last
        matrix = np.zeros((len(ids), stored.width or 1), dtype=np.float32)
        filled = np.zeros(len(ids), dtype=bool)
        if last:
            _, ours, theirs = np.intersect1d(revisions, last.revisions, return_indices=True)
            for start in range(0, len(ours), CHUNK):  # in one go, numpy would make a third copy
                matrix[ours[start : start + CHUNK]] = last.vectors[theirs[start : start + CHUNK]]
            filled[ours] = True
        missing = ids[~filled]
        for start in range(0, len(missing), CHUNK):
            found, read = vectors.read(db, stored, missing[start : start + CHUNK])
            rows = np.searchsorted(ids, found)
            matrix[rows], filled[rows] = read, True
        lengths = relative_lengths(matrix, matrix[:: len(matrix) // CHUNK + 1])
        too_long = lengths > TRAINED_UP_TO
        oversized = dict(zip(ids[too_long].tolist(), lengths[too_long].tolist(), strict=True))
        whole = len(ids) < limit and not oversized and not len(copies)
        if not (kept := filled & ~too_long).all():  # those that are not filled were deleted while we read
            ids, revisions, matrix = ids[kept], revisions[kept], matrix[kept]
        own_windows = _windows(db, stored, ids, revisions, last)
        graph = last.graph if last else None
        self._last = Sample(ids, revisions, matrix, whole, oversized, copies, folder, graph, own_windows)
        self._last_listing = listing
        return self._last


def _windows(db: Connection, stored: StoredSet, ids: Ids, revisions: Ids, last: Sample | None) -> Windows | None:
    """Those of the images, if the set has any. An image whose vector is as it was in the last sample is not read."""
    if not windows.exist(db, stored.id):
        return None
    found, missing = np.empty(len(ids), WINDOWS), np.ones(len(ids), dtype=bool)
    if last and last.windows is not None:
        _, ours, theirs = np.intersect1d(revisions, last.revisions, return_indices=True)
        found[ours], missing[ours] = last.windows[theirs], False
    found[missing] = windows.read(db, stored.id, ids[missing])
    return found


def relative_lengths(matrix: Vectors, usual: Vectors) -> Floats:
    """Each vector's length over the median length of `usual`. All are 1 while those are too few to go by."""
    own, others = (np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64)) for rows in (matrix, usual))
    others = others[others > 0]
    ratios: Floats = own / np.median(others) if len(others) >= ENOUGH_TO_COMPARE else np.ones(len(own))
    return ratios


def tidy_index_files(engine: Engine, home: Path) -> None:
    """Take deleted images out of this machine's index files, and remove the files of dropped feature sets.

    No connection is held while a file is waited for or written, because the worker's heartbeat may need it.
    """

    def absent(set_id: int, image_ids: Ints) -> list[int]:
        with engine.connect() as db:
            return vectors.absent(db, set_id, image_ids)

    with engine.connect() as db:
        sets = {stored.token: stored for stored in feature_sets.all_sets(db)}
    for folder in _index_folders(home).glob("*"):
        if stored := sets.get(folder.name):
            NeighbourIndex(folder).erase(partial(absent, stored.id))
        else:
            shutil.rmtree(folder, ignore_errors=True)


def _index_folders(home: Path) -> Path:
    return home / "neighbours"

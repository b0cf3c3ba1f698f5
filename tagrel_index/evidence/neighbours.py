"""The HNSW index of visual neighbours. It is derived from the stored vectors, and can be deleted at any time."""

import hashlib
import logging
import zipfile
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import hnswlib
import numpy as np
from filelock import FileLock

from tagrel_index.arrays import Floats, Ints
from tagrel_index.evidence.spectrum import principal_axes

log = logging.getLogger(__name__)

_WIDTH = 639  # principal axes; with the one number that `_project` adds, a point has 640
_LEAST_LIVE_SHARE = 0.8  # the graph is rebuilt when less than this share of its points is still wanted
_PROJECT_FROM = 2000  # images; below this the full vectors are cheap, and too few to fit axes to
_CHUNK = 2000


def neighbour_count(images: int) -> int:
    """The k in use: a fortieth of the images, from 10 up to the 1,000 of the papers."""
    return max(1, min(max(images // 40, 10), 1000, images - 1))


class NeighbourIndex:
    """Euclidean neighbours on the vectors' principal axes. Seeded and single-threaded, so it is reproducible.

    With a folder, the index is kept there and shared between processes. A damaged or stale file is rebuilt.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder
        self._clear()

    def _clear(self) -> None:
        self._graph: Any = None
        self._ids: Ints = np.empty(0, dtype=np.int64)
        self._revisions: Ints = np.empty(0, dtype=np.int64)
        self._centre: Floats = np.empty(0, dtype=np.float32)
        self._axes: Floats = np.empty((0, 0), dtype=np.float32)

    def sync(self, ids: Ints, revisions: Ints, fetch: Callable[[Ints], Floats]) -> None:
        """Make the index hold exactly these images. `fetch` is asked, in chunks, for new and revised vectors."""
        order = np.argsort(ids)
        ids, revisions = np.asarray(ids, dtype=np.int64)[order], np.asarray(revisions, dtype=np.int64)[order]
        if self._folder:
            self._folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self._folder / "lock") if self._folder else nullcontext():
            if self._folder and not self._holds(ids, revisions):
                self._load(self._folder)
            self._discard_if_foreign(ids, revisions, fetch)
            if not self._holds(ids, revisions) or not len(ids):
                self._update(ids, revisions, fetch)
                if self._folder:
                    self._save(self._folder)

    def erase(self, find_gone: Callable[[Ints], Sequence[int]]) -> None:
        """Take images out of the folder's files. `find_gone` is given the ids that they hold, and picks from them."""
        assert self._folder is not None
        with FileLock(self._folder / "lock"):
            self._load(self._folder)
            if len(gone := np.array(find_gone(self._ids), dtype=np.int64)):
                self._delete(gone)
                kept = ~np.isin(self._ids, gone)
                self._ids, self._revisions = self._ids[kept], self._revisions[kept]
            # A damaged file may still hold deleted images, so it is removed too.
            if len(gone) or self._graph is None:
                self._save(self._folder)

    def _delete(self, ids: Ints) -> None:
        for gone in ids:
            # Marking alone would leave the vector in the file.
            self._graph.add_items(np.zeros((1, self._graph.dim), dtype=np.float32), [gone], num_threads=1)
            self._graph.mark_deleted(gone)

    def query(self, vectors: Floats, k: int) -> Ints:
        """The ids (m, k) of each vector's nearest images, nearest first, padded with -1."""
        found = np.full((len(vectors), k), -1, dtype=np.int64)
        count = min(k, len(self._ids))
        for start in range(0, len(vectors) if count else 0, _CHUNK):
            points = self._project(vectors[start : start + _CHUNK], stored=False)
            self._graph.set_ef(max(count, 64))
            try:
                found[start : start + _CHUNK, :count] = self._graph.knn_query(points, count, num_threads=1)[0]
            except RuntimeError:  # many identical vectors can cut the graph into islands smaller than k
                found[start : start + _CHUNK, :count] = self._scan(points, count)
        return found

    def _scan(self, points: Floats, count: int) -> Ints:
        stored = self._graph.get_items(self._ids)
        lengths = (stored**2).sum(axis=1)
        return np.array([self._ids[np.argsort(lengths - 2 * stored @ point)[:count]] for point in points])

    def _project(self, vectors: Floats, stored: bool = True) -> Floats:
        """The vectors on the principal axes, with one more coordinate.

        For a stored vector, that coordinate is the length of the part that the axes miss. For a query it is 0. So the
        missed part adds to the stored vector's distance from every query, as it would in the full space.
        """
        centred = np.asarray(vectors, dtype=np.float32) - self._centre
        if not self._axes.size:
            return centred
        points = centred @ self._axes
        missed = np.sqrt(np.maximum((centred**2).sum(axis=1) - (points**2).sum(axis=1), 0))
        return np.column_stack([points, missed * stored])

    def _holds(self, ids: Ints, revisions: Ints) -> bool:
        return np.array_equal(ids, self._ids) and np.array_equal(revisions, self._revisions)

    def _unchanged(self, ids: Ints, revisions: Ints) -> Ints:
        common, ours, theirs = np.intersect1d(self._ids, ids, assume_unique=True, return_indices=True)
        unchanged: Ints = common[self._revisions[ours] == revisions[theirs]]
        return unchanged

    def _discard_if_foreign(self, ids: Ints, revisions: Ints, fetch: Callable[[Ints], Floats]) -> None:
        """Another database or feature set may use the same ids, so compare one vector with its source."""
        probe = self._unchanged(ids, revisions)[:1]
        if not len(probe) or (vector := fetch(probe)).shape[1] != len(self._centre):
            self._clear()
            return
        stored = self._graph.get_items(probe)
        if np.linalg.norm(stored - self._project(vector)) > 1e-2 * np.linalg.norm(stored):
            self._clear()

    def _update(self, ids: Ints, revisions: Ints, fetch: Callable[[Ints], Floats]) -> None:
        projected = len(ids) >= _PROJECT_FROM and len(self._centre) > _WIDTH
        if self._graph is not None and (
            projected > bool(self._axes.size)
            or len(np.intersect1d(self._ids, ids, assume_unique=True))
            < _LEAST_LIVE_SHARE * self._graph.get_current_count()
        ):
            self._clear()
        if not len(ids):
            return
        if self._graph is None:
            self._start(fetch(np.sort(np.random.default_rng(0).permutation(ids)[:_PROJECT_FROM])))
        self._delete(np.setdiff1d(self._ids, ids, assume_unique=True))
        fresh = np.setdiff1d(ids, self._unchanged(ids, revisions), assume_unique=True)
        self._graph.resize_index(self._graph.get_current_count() + len(fresh))
        try:
            for start in range(0, len(fresh), _CHUNK):
                chunk = fresh[start : start + _CHUNK]
                self._graph.add_items(self._project(fetch(chunk)), chunk, num_threads=1)
        except BaseException:
            self._clear()
            raise
        self._ids, self._revisions = ids, revisions

    def _start(self, vectors: Floats) -> None:
        self._centre = np.zeros(vectors.shape[1], dtype=np.float32)
        if len(vectors) >= _PROJECT_FROM and vectors.shape[1] > _WIDTH:
            self._centre = vectors.mean(axis=0, dtype=np.float32)
            self._axes = principal_axes(vectors - self._centre, _WIDTH)
        self._graph = self._new_graph()
        self._graph.init_index(max_elements=1, M=16, ef_construction=100, random_seed=0)

    def _new_graph(self) -> Any:
        return hnswlib.Index("l2", self._axes.shape[1] + 1 if self._axes.size else len(self._centre))

    def _save(self, folder: Path) -> None:
        graph, state = folder / "graph.hnsw", folder / "state.npz"
        if self._graph is None:
            graph.unlink(missing_ok=True)
            state.unlink(missing_ok=True)
            return
        self._graph.save_index(str(graph))
        np.savez(
            state, ids=self._ids, revisions=self._revisions, centre=self._centre, axes=self._axes, digest=_digest(graph)
        )

    def _load(self, folder: Path) -> None:
        self._clear()
        try:
            with (folder / "state.npz").open("rb") as file, np.load(file) as state:
                if state["digest"] != _digest(folder / "graph.hnsw"):
                    raise ValueError("the graph fails its checksum")
                self._ids, self._revisions = state["ids"], state["revisions"]
                self._centre, self._axes = state["centre"], state["axes"]
            self._graph = self._new_graph()
            self._graph.load_index(str(folder / "graph.hnsw"))
        except (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile) as error:
            log.debug("building the neighbour index in %s afresh: %s", folder, error)
            self._clear()


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def neighbour_rows(index: NeighbourIndex, ids: Ints, vectors: Floats, k: int, of: slice = slice(None)) -> Ints:
    """`Collection.neighbours` for the images with these sorted ids, or for a slice of them.

    Neighbours that are not among the images are left out.
    """
    own_ids, vectors = ids[of], vectors[of]
    neighbours = np.full((len(own_ids), k), -1, dtype=np.int32)
    for start in range(0, len(own_ids), _CHUNK):
        found = index.query(vectors[start : start + _CHUNK], k + 1)
        rows = np.searchsorted(ids, found).clip(max=len(ids) - 1)
        usable = (ids[rows] == found) & (found != own_ids[start : start + _CHUNK, None])
        order = np.argsort(~usable, axis=1, kind="stable")[:, :k]
        neighbours[start : start + _CHUNK] = np.take_along_axis(np.where(usable, rows, -1), order, axis=1)
    return neighbours


def find_neighbours(vectors: Floats, k: int | None = None) -> Ints:
    """`Collection.neighbours` for vectors held in memory."""
    ids = np.arange(len(vectors))
    index = NeighbourIndex()
    index.sync(ids, np.zeros_like(ids), lambda rows: vectors[rows])
    return neighbour_rows(index, ids, vectors, k or neighbour_count(len(ids)))

"""The images that fit a direction or a detail best, among many ranges of memory-mapped vectors.

One pass counts bits in the signs of all sketches, which are in memory. Only the images that it ranks first are read
from their files, and they get the very scores that tagrel.search gives. The loops are in nearest_loops.py.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tagrel_index.arrays import Floats, Ints
from tagrel_index.scoring import nearest_loops
from tagrel_index.scoring.nearest_loops import BLOCK, PLANES
from tagrel_index.scoring.sketches import Frame
from tagrel_index.scoring.sought import Shortlist, Sought
from tagrel_index.scoring.windows import Bytes, Windows

LEAST_READ, READ_FOR_EACH_WANTED, SHARE_READ = 4000, 20, 0.01
"""The most that any of these asks for is how many images are scored exactly."""
MORE_FOR_A_DETAIL = 2.5
"""A whole picture's sketch says less of its best window."""
_SMALLEST_TASK = 2000  # images; for fewer, a thread costs more than it saves


NOTHING = Shortlist(np.empty(0, np.int64), np.empty(0, np.float32), np.empty(0, np.int64), -np.inf)


class DamagedRangeError(Exception):
    """A range's memory no longer holds what it held when it was sketched."""

    def __init__(self, stamp: int) -> None:
        self.stamp = stamp


class SketchedRange:
    """Some images' vectors (n, d) and windows, which are not copied, and the signs of their sketches."""

    def __init__(self, stamp: int, ids: Ints, vectors: Floats, windows: Windows | None, frame: Frame) -> None:
        self.stamp, self.ids = stamp, ids.copy()
        vectors = np.ascontiguousarray(vectors, np.float32)
        vectors = vectors.view()
        vectors.flags.writeable = False  # as a file's are, so that the loop is compiled once
        windows = None if windows is None else np.ascontiguousarray(windows)
        is_positive, sizes_and_leans = nearest_loops.sketch(vectors, frame.centre, frame.spread)
        checksums = np.empty((len(ids), 2), np.uint32)
        self._memory = _blocks(is_positive), sizes_and_leans, checksums, vectors, windows
        self.addresses = np.array([0 if array is None else array.ctypes.data for array in self._memory], np.int64)
        nearest_loops.note_checksums(self.addresses, len(ids), vectors.shape[1])


class Nearest:
    """Ranges that were sketched in one frame."""

    def __init__(self, ranges: Sequence[SketchedRange], frame: Frame, pool: ThreadPoolExecutor, threads: int) -> None:
        self._ranges, self._frame, self._pool, self._threads = ranges, frame, pool, threads
        self._addresses = np.array([own.addresses for own in ranges], np.int64).reshape(-1, 5)
        self._starts = np.cumsum([0, *(len(own.ids) for own in ranges)])
        self.stamps = [own.stamp for own in ranges]

    def find(self, sought: Sought, wanted: int, read: int | None = None) -> Shortlist:
        """`read` overrides how many images are scored exactly. Raises DamagedRangeError."""
        total = int(self._starts[-1])
        if read is None:
            usual = max(LEAST_READ, READ_FOR_EACH_WANTED * wanted, SHARE_READ * total)
            read = int(usual * (MORE_FOR_A_DETAIL if sought.detail else 1))
        chosen = np.arange(total) if total <= read else _highest(self._by_signs(sought.direction), read)
        places = np.searchsorted(self._starts, chosen, side="right") - 1
        rows = chosen - self._starts[places]
        scores = self._exactly(sought, places, rows)
        if len(damaged := places[np.isnan(scores)]):
            raise DamagedRangeError(self.stamps[damaged[0]])
        best = _highest(scores, wanted + 1)
        ids = np.array([self._ranges[places[one]].ids[rows[one]] for one in best], np.int64)
        order = np.lexsort((ids, -scores[best]))
        listed, left_out = order[:wanted], scores[best[order[wanted:]]].max(initial=-np.inf)
        stamps = np.array(self.stamps, np.int64)[places[best[listed]]]
        return Shortlist(ids[listed], scores[best[listed]], stamps, float(left_out))

    def _by_signs(self, direction: NDArray[np.float64]) -> Floats:
        """Each image's rough product, less a constant. This is _on_sketches and _by_signs of 42_likeness.sql."""
        plain, centred = direction * self._frame.spread, (direction - self._frame.centre) * self._frame.spread
        is_centred = centred @ centred < plain @ plain
        weights = centred if is_centred else plain
        reach = max(min(np.abs(weights).max(), 4 * np.sqrt(np.mean(weights**2))), 1e-12)
        count = 1 << PLANES
        levels = np.floor((weights / reach + 1) * count / 2).clip(0, count - 1).astype(np.uint8)
        planes = _blocks((levels >> np.arange(PLANES, dtype=np.uint8)[:, None]) & 1)
        rough = np.empty(self._starts[-1], np.float32)

        def rank(first: int, end: int) -> None:
            addresses, starts = self._addresses[first:end], self._starts[first : end + 1]
            nearest_loops.by_signs(addresses, starts, planes, len(weights), reach / count, float(is_centred), rough)

        self._spread(rank, len(self._ranges), len(rough))
        return rough

    def _exactly(self, sought: Sought, places: Ints, rows: Ints) -> Floats:
        detail = sought.detail
        planes = _blocks(detail.planes) if detail else np.empty((0, BLOCK), np.uint8)
        wholes, agreements = np.empty((2, len(rows)))

        def score(first: int, end: int) -> None:
            some = slice(first, end)
            nearest_loops.exactly(
                self._addresses, places[some], rows[some], sought.direction, planes, wholes[some], agreements[some]
            )

        self._spread(score, len(rows), len(rows))
        scores = wholes.round(6).astype(np.float32)
        if detail is None:
            return scores
        cosines = detail.reach / (1 << PLANES) * agreements
        mixed = detail.whole_share * scores.astype(np.float64) + (1 - detail.whole_share) * cosines
        return np.asarray(mixed.round(6), np.float32)

    def _spread(self, work: Callable[[int, int], None], count: int, images: int) -> None:
        """Share the numbers below `count` out among the threads."""
        tasks = max(1, min(self._threads, images // _SMALLEST_TASK))
        own, *others = pairwise(count * task // tasks for task in range(tasks + 1))
        begun = [self._pool.submit(work, *span) for span in others]
        work(*own)
        for task in begun:
            task.result()


def compile_loops() -> None:
    """Search two made-up images, so that the first real search need not wait for the compiler."""
    frame = Frame(np.zeros(2, np.float32), np.ones(2, np.float32))
    made_up = SketchedRange(1, np.arange(2), np.eye(2, dtype=np.float32), None, frame)
    Nearest([made_up], frame, ThreadPoolExecutor(1), 1).find(Sought(np.ones(2)), 1, read=1)


def _blocks(bits: NDArray[Any]) -> Bytes:
    packed = np.packbits(bits, axis=1)
    return np.pad(packed, [(0, 0), (0, -packed.shape[1] % BLOCK)])


def _highest(values: Floats, count: int) -> Ints:
    """The places of so many of the highest values, in order of place. Among equals, the first are taken."""
    if len(values) <= count:
        return np.arange(len(values))
    least = np.partition(values, -count)[-count]
    places = np.flatnonzero(values >= least)
    surplus = np.flatnonzero(values[places] == least)[::-1][: len(places) - count]
    return np.delete(places, surplus)

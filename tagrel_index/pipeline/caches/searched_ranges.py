"""What a search worker holds: its home's ranges, mapped and sketched, from which it answers requests."""

import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlalchemy import Connection, Engine

from tagrel_index.pipeline.caches import range_files
from tagrel_index.pipeline.caches.ranges import Ranges
from tagrel_index.scoring.nearest import NOTHING, DamagedRangeError, Nearest, SketchedRange
from tagrel_index.scoring.sketches import Frame
from tagrel_index.store.database.connection import autocommit
from tagrel_index.store.inputs import feature_sets, range_stamps, sketches
from tagrel_index.store.inputs.feature_sets import StoredSet
from tagrel_index.store.search import shortlists

log = logging.getLogger(__name__)

LOADED_FOR_A_SEARCH = 2
"""So many changed ranges are loaded while a search waits. With more, they are left to `follow`."""
HANDOVER_SECONDS = 3600
"""A range that has moved to another home is still searched here for so long, while that home reads it."""
RETRY_SECONDS = 60
"""For a range whose file found no room."""


class _Loaded(NamedTuple):
    stamp: int
    sketched: SketchedRange | None
    """None if there is no room for its file. Memory would not hold many such ranges."""
    is_filed: bool
    at: float


@dataclass
class _Holding:
    stored: StoredSet
    frame: Frame
    loaded: dict[int, _Loaded] = field(default_factory=dict)
    moved_at: dict[int, float] = field(default_factory=dict)
    """Since when another home holds each of some ranges."""
    nearest: Nearest | None = None
    current_at: int | None = None
    """The stamp of the whole set when nothing was left to load."""


class SearchedRanges:
    """One thread may `follow` while another answers."""

    def __init__(self, engine: Engine, ranges: Ranges, threads: int) -> None:
        self._engine, self._ranges, self._threads = engine, ranges, threads
        self._pool = ThreadPoolExecutor(threads)
        self._holding: _Holding | None = None
        self._changing = threading.Lock()

    def follow(self) -> None:
        """Load what this home should hold, and let go of the rest."""
        with autocommit(self._engine) as db:
            stored = feature_sets.active(db)
            is_new = not (stored and self._holding and stored.token == self._holding.stored.token)
            if is_new:
                frame = stored and sketches.frame(db, stored.id)
                self._holding = _Holding(stored, frame) if stored and frame else None
            if (holding := self._holding) is None:
                return
            stamps = range_stamps.of_set(db, holding.stored.id)
            moved = range_stamps.held_by_others(db, self._ranges.home, stamps)
        if is_new:
            self._ranges.tidy(self._engine)  # which makes room, if another set has been retired
        now = time.monotonic()
        holding.moved_at = {number: holding.moved_at.get(number, now) for number in moved}
        for number in self._outdated(holding, stamps):
            with autocommit(self._engine) as db:
                self._load(db, holding, number)

    def answer_next(self) -> bool:
        """Answer one request; False if there was none."""
        home = self._ranges.home
        with autocommit(self._engine) as db:
            if (request := shortlists.next_request(db, home)) is None:
                return False
            holding, asked_of = self._holding, (request.feature_set_id, len(request.sought.direction))
            # A restored collection may have another set under the same id. Its stamps then match none of these.
            if holding is None or (holding.stored.id, holding.stored.width) != asked_of:
                shortlists.answer(db, request, home, [], NOTHING)
                return True
            self._catch_up(db, holding)
            nearest = self._nearest(holding)
            try:
                shortlists.answer(db, request, home, nearest.stamps, nearest.find(request.sought, request.wanted))
            except DamagedRangeError as damage:
                log.warning("a range file was damaged, and is read from the database again")
                self._drop(holding, {number for number, own in [*holding.loaded.items()] if own.stamp == damage.stamp})
        return True

    def _catch_up(self, db: Connection, holding: _Holding) -> None:
        if (whole := range_stamps.of_whole_set(db, holding.stored.id)) != holding.current_at:
            outdated = self._outdated(holding, range_stamps.of_set(db, holding.stored.id))
            if len(outdated) <= LOADED_FOR_A_SEARCH:
                for number in outdated:
                    self._load(db, holding, number)
                holding.current_at = whole

    def _outdated(self, holding: _Holding, stamps: dict[int, int]) -> list[int]:
        """Let go of the ranges that have changed or moved, and return those to load."""
        now, last, moved_at = time.monotonic(), max(stamps, default=0), holding.moved_at

        def is_kept(number: int, own: _Loaded) -> bool:
            if own.sketched is None and (number in moved_at or now - own.at > RETRY_SECONDS):
                return False
            if own.sketched and not own.is_filed and number != last:  # uploads have moved on, so it gets a file now
                return False
            return own.stamp == stamps.get(number) and now - moved_at.get(number, now) < HANDOVER_SECONDS

        self._drop(holding, {number for number, own in [*holding.loaded.items()] if not is_kept(number, own)})
        return sorted(stamps.keys() - holding.loaded.keys() - moved_at.keys())

    def _drop(self, holding: _Holding, numbers: set[int]) -> None:
        with self._changing:
            for number in numbers:
                holding.loaded.pop(number, None)
                holding.nearest = holding.current_at = None

    def _load(self, db: Connection, holding: _Holding, number: int) -> None:
        stored, sketched, is_filed = holding.stored, None, False
        stamp, is_last = range_stamps.of_range(db, stored.id, number), range_stamps.is_last(db, stored.id, number)
        if is_last or self._ranges.can_keep(db, stored, number):
            held = self._ranges.read(db, stored, number)
            if (filed := range_files.load(self._ranges.path(stored, number))) and filed.stamp == held.stamp:
                held, is_filed = filed, True
            if is_filed or is_last:
                stamp = held.stamp
                sketched = SketchedRange(stamp, held.ids, held.vectors, held.windows, holding.frame)
        with self._changing:
            holding.loaded[number] = _Loaded(stamp, sketched, is_filed, time.monotonic())
            holding.nearest = None

    def _nearest(self, holding: _Holding) -> Nearest:
        with self._changing:
            if holding.nearest is None:
                ranges = [own.sketched for _, own in sorted(holding.loaded.items()) if own.sketched]
                holding.nearest = Nearest(ranges, holding.frame, self._pool, self._threads)
            return holding.nearest

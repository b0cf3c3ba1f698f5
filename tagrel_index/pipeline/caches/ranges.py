"""This home's files of vectors and windows, one for each range of images that it holds.

They hold the stored numbers as they are, so whatever is computed from them is what the database would give. Each is
checked against its range's stamp and its own checksums when it is read, and what it lacks is read from PostgreSQL.
"""

import hashlib
import logging
import shutil
import socket
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np
from sqlalchemy import Connection, Engine

from tagrel_index.pipeline.caches import range_files
from tagrel_index.pipeline.caches.range_files import HeldRange
from tagrel_index.scoring.windows import WINDOWS
from tagrel_index.settings import Settings
from tagrel_index.store.inputs import feature_sets, range_stamps, vectors, windows
from tagrel_index.store.inputs.feature_sets import StoredSet

log = logging.getLogger(__name__)

UPLOADS_FOR_A_WRITE = 64
"""The file of the last range is written again only once it lacks so many images."""
LEFT_FREE_SHARE, LEFT_FREE_BYTES = 0.1, 10 << 30
"""No file is written that would leave the disk with less than the smaller of these."""
SECONDS_FULL = 10
"""For so long after there was no room, the files are not added up again."""


class Ranges:
    def __init__(self, settings: Settings) -> None:
        self._folder = settings.home / "ranges"
        self._budget = settings.range_files_gb * 1e9
        self._full_at: float | None = None
        self.mappings = range_files.Mappings()

    @cached_property
    def home(self) -> str:
        """Names this home among those of all machines. It is kept there, as a container's host name does not last."""
        kept = self._folder.with_name("home-name")
        with suppress(OSError):
            if name := kept.read_text(encoding="ascii", errors="ignore").strip():
                return name
        name = hashlib.sha256(f"{socket.gethostname()}:{self._folder}".encode(errors="replace")).hexdigest()[:16]
        with suppress(OSError):
            kept.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            kept.write_text(name, encoding="ascii")
        return name

    def read(self, db: Connection, stored: StoredSet, number: int) -> HeldRange:
        """The range as it is now."""
        filed = range_files.load(self.path(stored, number))
        if filed and filed.stamp == range_stamps.of_range(db, stored.id, number):
            return filed
        return self._renew(db, stored, number)

    def scan(self, db: Connection, stored: StoredSet, numbers: range, with_windows: bool) -> Iterator[HeldRange]:
        """As `read` for each, for a worker that will read them again. It must call `mappings.let_go_of_removed`."""
        for number, stamp in range_stamps.of_ranges(db, stored.id, numbers).items():
            filed = self.mappings.load(self.path(stored, number), with_windows)
            yield filed if filed and filed.stamp == stamp else self._renew(db, stored, number)

    def path(self, stored: StoredSet, number: int) -> Path:
        return self._folder / stored.token / f"{number}.range"

    def can_keep(self, db: Connection, stored: StoredSet, number: int) -> bool:
        """Whether the range has a file here, or reading it would give it one."""
        largest = range_stamps.RANGE_WIDTH * (4 * (stored.width or 0) + WINDOWS.itemsize)
        return self.path(stored, number).exists() or (self._holds(db, number) and self._make_room(db, largest))

    def tidy(self, engine: Engine) -> None:
        """Remove the files that hold a deleted or replaced vector, and those of dropped feature sets.

        A connection is held for one file at a time, because the worker's heartbeat may need it.
        """
        with engine.connect() as db:
            sets = {stored.token: (stored, range_stamps.of_set(db, stored.id)) for stored in feature_sets.all_sets(db)}
        for folder in self._folder.glob("*/"):
            if folder.name not in sets:
                shutil.rmtree(folder, ignore_errors=True)
                continue
            stored, stamps = sets[folder.name]
            for path in folder.glob("*"):
                digests = range_files.digests_in(path) if _number(path) is not None else None
                if digests is None:
                    path.unlink(missing_ok=True)  # whoever is writing it just now does without
                elif np.bitwise_xor.reduce(digests) != stamps.get(int(path.stem)):
                    with engine.connect() as db:
                        _remove_if_outdated(db, stored, path, digests)
        self.mappings.let_go_of_removed()

    def _renew(self, db: Connection, stored: StoredSet, number: int) -> HeldRange:
        path = self.path(stored, number)
        ids, digests = range_stamps.digests(db, stored.id, number)
        filed = range_files.load(path)
        kept = filed and filed.rows(np.isin(filed.digests, digests))
        found, matrix = vectors.read(db, stored, np.setdiff1d(ids, kept.ids) if kept else ids)
        own_windows = windows.read(db, stored.id, found) if windows.exist(db, stored.id) else None
        held = HeldRange(found, digests[np.searchsorted(ids, found)], matrix, own_windows)
        if kept:
            held = _joined(kept, held)
        only_grew = len(kept.ids) == len(filed.ids) if filed and kept else not path.exists()
        if only_grew and len(found) < UPLOADS_FOR_A_WRITE and range_stamps.is_last(db, stored.id, number):
            return held
        with suppress(OSError):  # a file is only ever a saving of time
            path.unlink(missing_ok=True)
            if len(held.ids) and self._holds(db, number) and self._make_room(db, held.nbytes):
                path.parent.mkdir(exist_ok=True)
                range_files.save(path, held)
                # An image may have been deleted meanwhile, and the files tidied before this one was there.
                _remove_if_outdated(db, stored, path, held.digests)
        return held

    def _holds(self, db: Connection, number: int) -> bool:
        return not range_stamps.held_by_others(db, self.home, [number])

    def _make_room(self, db: Connection, needed: int) -> bool:
        """A range that has moved to another home may come back, so its file stays until the room is needed."""
        if self._full_at is not None and time.monotonic() - self._full_at < SECONDS_FULL:
            return False
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        sizes = _sizes(self._folder)
        disk = shutil.disk_usage(self._folder)
        room = min(self._budget - sum(sizes.values()), disk.free - min(LEFT_FREE_SHARE * disk.total, LEFT_FREE_BYTES))
        if room < needed:
            filed = {path: number for path in sizes if (number := _number(path)) is not None}
            moved = range_stamps.held_by_others(db, self.home, set(filed.values()))
            for path in (path for path, number in filed.items() if number in moved):
                path.unlink(missing_ok=True)
                room += sizes[path]
        if room < needed:
            if self._full_at is None:
                log.warning("no room for more range files, so ranges are read from the database; see range_files_gb")
            self._full_at = time.monotonic()
        return room >= needed


def _joined(one: HeldRange, other: HeldRange) -> HeldRange:
    both = None if one.windows is None or other.windows is None else np.concatenate([one.windows, other.windows])
    ids = np.r_[one.ids, other.ids]
    joined = HeldRange(ids, np.r_[one.digests, other.digests], np.vstack([one.vectors, other.vectors]), both)
    return joined.rows(np.argsort(ids))


def _remove_if_outdated(db: Connection, stored: StoredSet, path: Path, digests: vectors.Ids) -> None:
    if not np.isin(digests, range_stamps.digests(db, stored.id, int(path.stem))[1]).all():
        path.unlink(missing_ok=True)


def _number(path: Path) -> int | None:
    return int(path.stem) if path.suffix == ".range" and path.stem.isdecimal() else None


def _sizes(folder: Path) -> dict[Path, int]:
    sizes = {}
    for path in folder.glob("*/*"):
        with suppress(FileNotFoundError):
            sizes[path] = path.stat().st_size
    return sizes

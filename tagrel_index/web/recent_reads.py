"""Answering a repeated question from memory, for as long as the database would give the same answer.

An answer holds every write that was committed before its question was asked, and no change has to be announced. It is
used again in two cases. Either the database says that no transaction has written since, or it was read while the
question waited for its turn. Only the second is left while something writes without pause.
"""

import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from cachetools import TTLCache
from sqlalchemy import Connection

from tagrel_index.store.database import snapshots

Answer = TypeVar("Answer")

MOST_KEPT = 1000
SECONDS_KEPT = 60  # An answer may hold a cursor, which lasts only while it is written again now and then.


class _Look(NamedTuple):
    """A look at the database. It has seen all that was committed before `began`, a time of `time.monotonic`."""

    began: float
    snapshot: snapshots.Snapshot


class RecentReads:
    def __init__(self) -> None:
        self._answers = TTLCache[str, tuple[_Look, Any]](MOST_KEPT, SECONDS_KEPT)
        self._harmless = TTLCache[int, None](100 * MOST_KEPT, SECONDS_KEPT)
        self._latest: _Look | None = None
        self._in_use = threading.Lock()

    def answer(self, db: Connection, question: str, read: Callable[[], Answer]) -> Answer:
        """What `read` gives. It must depend only on the question and the tables. Callers share it."""
        began = time.monotonic()
        if not (snapshot := snapshots.current(db)):
            return read()
        # The look comes first, so that a change during the read outdates the answer.
        now = self._latest = _Look(began, snapshot)
        found: Answer
        with self._in_use:
            if kept := self._answers.get(question):
                then, found = kept
                if snapshot.follows(then.snapshot, but_for=self._harmless):
                    return found
        found = read()
        with self._in_use:
            self._answers[question] = now, found
        return found

    def known_since(self, asked_at: float, question: str) -> Any:
        """The answer, if other requests have read or confirmed it since that time of `time.monotonic`. Or else None."""
        with self._in_use:
            if not (kept := self._answers.get(question)) or not (latest := self._latest):
                return None
            then, found = kept
            is_confirmed = latest.began > asked_at and latest.snapshot.follows(then.snapshot, but_for=self._harmless)
            return found if is_confirmed or then.began > asked_at else None

    def overlook(self, transaction: int) -> None:
        """Say that a transaction changed nothing that an answer depends on."""
        with self._in_use:
            self._harmless[transaction] = None

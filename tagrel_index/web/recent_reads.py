"""Answering a repeated question from memory, for as long as the database would give the same answer.

The database is asked each time whether any transaction has written since. So no change has to be announced, and an
answer is never out of date. While something writes without pause, every question goes to the database.
"""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

from cachetools import TTLCache
from sqlalchemy import Connection

from tagrel_index.store.database import snapshots

Answer = TypeVar("Answer")

MOST_KEPT = 1000
SECONDS_KEPT = 60  # An answer may hold a cursor, which lasts only while it is written again now and then.


class RecentReads:
    def __init__(self) -> None:
        self._answers = TTLCache[str, tuple[snapshots.Snapshot, Any]](MOST_KEPT, SECONDS_KEPT)
        self._harmless = TTLCache[int, None](100 * MOST_KEPT, SECONDS_KEPT)
        self._in_use = threading.Lock()

    def answer(self, db: Connection, question: str, read: Callable[[], Answer]) -> Answer:
        """What `read` gives. It must depend only on the question and the tables. Callers share it."""
        return self.answer_as_of(snapshots.current(db), question, read)

    def answer_as_of(self, now: snapshots.Snapshot | None, question: str, read: Callable[[], Answer]) -> Answer:
        """The same, with no connection held. `now` is taken first, so a change during the read outdates the answer."""
        if now is None:
            return read()
        found: Answer
        with self._in_use:
            if kept := self._answers.get(question):
                then, found = kept
                if now.follows(then, but_for=self._harmless):
                    return found
        found = read()
        with self._in_use:
            self._answers[question] = now, found
        return found

    def overlook(self, transaction: int) -> None:
        """Say that a transaction changed nothing that an answer depends on."""
        with self._in_use:
            self._harmless[transaction] = None

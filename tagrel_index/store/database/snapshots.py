"""Which transactions have ended. It tells whether what was read earlier can have changed."""

from collections.abc import Container
from itertools import chain
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.database.connection import value


class Snapshot(NamedTuple):
    horizon: int
    """No transaction with this id or a higher one has ended."""
    running: frozenset[int]
    """The transactions below the horizon that have not ended."""

    def follows(self, earlier: "Snapshot", but_for: Container[int]) -> bool:
        """Whether no transaction that wrote has ended between the two, but for these."""
        open_then = chain(earlier.running, range(earlier.horizon, self.horizon))
        return earlier.horizon <= self.horizon and all(each in self.running or each in but_for for each in open_then)


def current(db: Connection) -> Snapshot | None:
    """None on a standby, whose snapshots do not list the running transactions."""
    text = value(db, "select pg_current_snapshot()::text where not pg_is_in_recovery()")
    if text is None:
        return None
    _, horizon, running = text.split(":")
    return Snapshot(int(horizon), frozenset(int(each) for each in running.split(",") if each))

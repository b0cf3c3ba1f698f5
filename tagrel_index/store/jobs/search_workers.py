"""When search workers are started and woken. 48_shortlists.sql has the rules."""

from sqlalchemy import Connection

from tagrel_index.store.database.connection import call, column, value


def homes_to_wake(db: Connection) -> list[str]:
    return column(db, "select tagrel._searchers_to_wake()")


def forget_old_searches(db: Connection) -> None:
    call(db, "_forget_searches")


def are_needed(db: Connection) -> bool:
    """Whether the collection is too large for PostgreSQL alone to search it quickly."""
    return bool(value(db, "select sum(change) >= 5000 from tagrel.tallies where feature_set_id is not null"))

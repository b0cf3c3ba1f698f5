"""The few columns of tagrel.audits that the front page shows, read so that a large certificate does not hold it up."""

from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.audits.audit_records import State
from tagrel_index.store.database.connection import rows

MOST_COUNTED = 10_000  # pairs of one audit


class Outcome(NamedTuple):
    audit_id: int
    state: State
    min_precision: float
    tag: str | None
    field: str | None
    above_threshold: int | None
    """How many suggestions were proven. Some of them have since been rejected, or have lost their images."""
    pairs: int | None
    """How many are certified now. None if there are too many to count."""
    is_asking: bool


def live_first(db: Connection) -> list[Outcome]:
    """Those that certify something lead, then those that are open, and each kind has its newest first."""
    sql = """
        select * from tagrel._audit_outcomes(:most)
        order by array_position('{certified,drifted,open}', state), audit_id desc
    """
    return rows(db, Outcome, sql, most=MOST_COUNTED)

"""The few columns of tagrel.audits that can be read without counting an audit's pairs."""

from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.audits.audit_records import State
from tagrel_index.store.database.connection import rows


class Outcome(NamedTuple):
    audit_id: int
    state: State
    min_precision: float
    tag: str | None
    field: str | None
    above_threshold: int | None
    """How many suggestions reach the threshold. That is the number certified, plus the few that were judged wrong."""
    is_asking: bool


def newest(db: Connection, limit: int) -> list[Outcome]:
    sql = """
        select audit_id, state, min_precision, tag, field, above_threshold,
            audit_id in (select audit_id from tagrel.audit_queue) as is_asking
        from tagrel.audits
        where audit_id = any (array(select id from tagrel.audit_records order by id desc limit :limit))
        order by audit_id desc
    """
    return rows(db, Outcome, sql, limit=limit)

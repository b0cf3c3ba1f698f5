"""What a change to some tags would cost the certificates. See replaceable/audits/60_at_stake.sql."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.database.connection import column, rows


class Stake(NamedTuple):
    audit_id: int
    pairs: int


def counted(db: Connection, tags: Sequence[str] | None, withdrawn: bool = False) -> list[Stake]:
    """None stands for every tag."""
    sql = "select * from tagrel.certificates_at_stake(cast(:tags as text[]), :withdrawn)"
    return rows(db, Stake, sql, tags=None if tags is None else list(tags), withdrawn=withdrawn)


def audits(db: Connection, tags: Sequence[str]) -> list[int]:
    """The audits that a retraining of these tags would outdate. It counts no pairs, so any page can afford it."""
    sql = "select distinct audit_id from tagrel._lists_at_stake(cast(:tags as text[])) order by 1"
    return column(db, sql, tags=list(tags))

"""Who judged what and when, where reviewers disagree, and taking a person's work back."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.database.connection import rows, stream, value
from tagrel_index.store.review.judgments import Judgment


class Filter(NamedTuple):
    """Which judgments. None stands for any."""

    reviewer: str | None = None
    tag: str | None = None
    image: str | None = None
    since: datetime | None = None
    until: datetime | None = None


class Sitting(NamedTuple):
    """One person's judgments with no pause of half an hour."""

    reviewer: str
    since: datetime
    until: datetime
    yes: int
    no: int


class Disagreement(NamedTuple):
    image_key: str
    tag: str
    yes: list[str | None]
    no: list[str | None]
    verdict: bool
    settled: bool


def listed(db: Connection, which: Filter, limit: int | None = None, offset: int = 0) -> Iterator[Judgment]:
    """Newest first."""
    sql = f"""
        select {", ".join(Judgment._fields)} from tagrel._all_judgments
        where (:reviewer is null or reviewer = :reviewer) and (:image is null or image_key = :image)
          and (:tag is null or name = (select tagrel._name(:tag)))
          and (:since is null or judged_at >= :since) and (:until is null or judged_at <= :until)
        order by id desc limit :limit offset :offset
    """
    return stream(db, Judgment, sql, limit=limit, offset=offset, **which._asdict())


def sittings(db: Connection, reviewer: str | None, limit: int) -> list[Sitting]:
    """Those of the latest 100,000 judgments, newest first."""
    sql = """
        select reviewer, min(judged_at) as since, max(judged_at) as until,
            count(*) filter (where relevant) as yes, count(*) filter (where not relevant) as no
        from (
            select *, count(*) filter (where after_a_pause) over (partition by reviewer order by judged_at) as sitting
            from (
                select *, judged_at - lag(judged_at) over (partition by reviewer order by judged_at)
                    > interval '30 minutes' as after_a_pause
                from (
                    select reviewer, judged_at, relevant from tagrel.judgments
                    where reviewer = coalesce(:reviewer, reviewer) and judged_at is not null
                    order by judged_at desc limit 100000
                ) latest) paused) numbered
        group by reviewer, sitting order by until desc limit :limit
    """
    return rows(db, Sitting, sql, reviewer=reviewer, limit=limit)


def take_back(db: Connection, reviewer: str, since: datetime | None, until: datetime | None) -> int:
    sql = "select tagrel.take_back(:reviewer, :since, :until)"
    return int(value(db, sql, reviewer=reviewer, since=since, until=until))


def disagreements(db: Connection, limit: int | None = None, offset: int = 0) -> list[Disagreement]:
    """Those that are not settled come first."""
    sql = "select * from tagrel.disagreements order by settled, image_key, tag limit :limit offset :offset"
    return rows(db, Disagreement, sql, limit=limit, offset=offset)

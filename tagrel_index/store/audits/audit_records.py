"""Audits and what they certify. They proceed in 57_audits.sql."""

from collections.abc import Iterator
from datetime import datetime
from math import floor
from typing import Literal, NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.database.connection import first, rows, stream, value

State = Literal["open", "certified", "unreachable", "outdated"]
IS_CERTIFIED = "(image_key, tag) in (select image_key, tag from tagrel.certified)"


class Audit(NamedTuple):
    """A row of tagrel.audits."""

    audit_id: int
    state: State
    judged: int
    estimate: float | None
    low: float | None
    threshold: float | None
    pairs: int
    min_precision: float
    tag: str | None
    field: str | None
    suggestions: int
    above_threshold: int | None
    max_judgments: int
    started_at: datetime
    listed_at: datetime

    @property
    def scope(self) -> str:
        return f"the tag {self.tag}" if self.tag else f"the field {self.field}" if self.field else "all suggestions"

    def in_words(self) -> str:
        target = f"{100 * self.min_precision:g}%"
        if self.state == "open":
            return f"{self.judged:,} pairs are judged. It stops as soon as it knows, at {self.max_judgments:,} at most."
        if self.state == "outdated":
            return (
                "Its models or images have changed, so it certifies nothing now. Renew it: its answers still count, "
                "so it asks only about what is new."
            )
        if self.estimate is None or self.low is None:
            return "No suggestion is left to audit."
        if self.state == "certified":
            return (
                f"{self.pairs:,} of {self.suggestions:,} suggestions are certified: those with a probability of "
                f"{self.threshold:.3f} or more. About {self.estimate:.0%} of them are right, and at 95% confidence at "
                f"least {target}. This took {self.judged:,} judgments."
            )
        return (
            f"A precision of {target} could not be proven. Of the {self.above_threshold:,} surest suggestions, about "
            f"{self.estimate:.0%} are right, and at 95% confidence at least {floor(100 * self.low + 1e-4)}%. "
            "Ask for less, or improve the models by review and renew the audit."
        )


class Point(NamedTuple):
    """A row of tagrel.audit_curve."""

    threshold: float
    pairs: int
    expected: float
    judged: int
    estimate: float | None
    proven: bool


class Question(NamedTuple):
    image_key: str
    tag: str


class Certified(NamedTuple):
    audit_id: int
    image_key: str
    tag: str
    probability: float


def start(db: Connection, min_precision: float, tag: str | None, field: str | None, max_judgments: int | None) -> int:
    sql = "select tagrel.start_audit(cast(:precision as float8), :tag, :field, :most)"
    return int(value(db, sql, precision=min_precision, tag=tag, field=field, most=max_judgments))


def listed(db: Connection) -> list[Audit]:
    """Newest first."""
    return rows(db, Audit, "select * from tagrel.audits order by audit_id desc")


def numbered(db: Connection, audit_id: int) -> Audit | None:
    return first(db, Audit, "select * from tagrel.audits where audit_id = :id", id=audit_id)


def curve(db: Connection, audit_id: int) -> list[Point]:
    sql = f"select {', '.join(Point._fields)} from tagrel.audit_curve where audit_id = :id order by pairs"
    return rows(db, Point, sql, id=audit_id)


def queue(db: Connection, audit_id: int) -> list[Question]:
    return rows(db, Question, "select image_key, tag from tagrel.audit_queue where audit_id = :id", id=audit_id)


def certified(
    db: Connection, audit_id: int | None = None, limit: int | None = None, offset: int = 0
) -> Iterator[Certified]:
    """The certified pairs of one audit, or of all audits."""
    sql = """
        select * from tagrel.certified where :id is null or audit_id = :id
        order by audit_id, image_key, tag limit :limit offset :offset
    """
    return stream(db, Certified, sql, id=audit_id, limit=limit, offset=offset)

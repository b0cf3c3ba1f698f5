"""Audits and what they certify. They proceed in replaceable/audits/."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from math import floor
from typing import Literal, NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.database.connection import column, first, rows, stream, value

State = Literal["open", "certified", "drifted", "unreachable", "outdated"]
PartState = Literal["open", "waiting", "certified", "refused", "unreachable", "outdated"]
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
    standing: bool
    key_prefix: str | None
    among: int | None
    """How many keys were given."""
    waiting: int
    refused: int
    matching: list[str] | None

    @property
    def scope(self) -> str:
        tags = f"the tag {self.tag}" if self.tag else f"the field {self.field}" if self.field else "all suggestions"
        under = f" under {self.key_prefix}" if self.key_prefix else ""
        where = f" where {' and '.join(map(repr, self.matching))}" if self.matching else ""
        return tags + under + where + (f" for {self.among:,} chosen images" if self.among else "")

    def in_words(self) -> str:
        sentences = [self._result()]
        if self.state == "drifted":
            sentences.insert(0, "The latest suggestions are too often wrong: the images or a model have changed.")
        if self.refused:
            sentences.append(f"{self.refused:,} later suggestions were refused.")
        if self.waiting:
            sentences.append(f"{self.waiting:,} later suggestions are waiting for more uploads or more answers.")
        return " ".join(sentences)

    def _result(self) -> str:
        target = f"{100 * self.min_precision:g}%"
        if self.state == "open":
            return (
                f"{self.judged:,} pairs are judged. It stops as soon as it knows, at {self.max_judgments:,} at most "
                "for a batch."
            )
        if self.state == "outdated":
            return (
                "Its models or images have changed, so it certifies nothing now. Renew it: its answers still count, "
                "so it asks only about what is new."
            )
        if self.estimate is None or self.low is None:
            return "No suggestion is left to audit."
        proven = f"{floor(1000 * self.low + 1e-3) / 10:g}%"
        if self.pairs or self.state == "certified":
            return (
                f"{self.pairs:,} of {self.suggestions:,} suggestions are certified, each with a probability of "
                f"{self.threshold:.3f} or more. About {self.estimate:.0%} of them are right, and at 95% confidence at "
                f"least {proven}. This took {self.judged:,} judgments."
            )
        return (
            f"A precision of {target} could not be proven. Of the {self.above_threshold:,} surest suggestions, about "
            f"{self.estimate:.0%} are right, and at 95% confidence at least {proven}. "
            "Ask for less, or improve the models by review and renew the audit."
        )


class Part(NamedTuple):
    """A row of tagrel.audit_parts."""

    part: int
    batch: int | None
    """None for a round of a standing audit."""
    field: str | None
    state: PartState
    suggestions: int
    threshold: float | None
    above_threshold: int | None
    judged: int | None
    estimate: float | None

    @property
    def name(self) -> str:
        if self.batch is None:
            return "later suggestions"
        return f"batch {self.batch}" + (f", {self.field}" if self.field else "")


class Point(NamedTuple):
    """A row of tagrel.audit_curve."""

    threshold: float
    pairs: int
    expected: float
    judged: int
    estimate: float | None
    proven: bool
    part: int


class Question(NamedTuple):
    image_key: str
    tag: str


class Certified(NamedTuple):
    audit_id: int
    image_key: str
    tag: str
    probability: float


class Request(NamedTuple):
    """The arguments of tagrel.start_audit."""

    min_precision: float
    tag: str | None
    field: str | None
    max_judgments: int | None
    standing: bool
    key_prefix: str | None
    among: Sequence[str] | None
    matching: Sequence[str] = ()


def start(db: Connection, asked: Request) -> int:
    sql = """
        select tagrel.start_audit(
            cast(:min_precision as float8), :tag, :field, :max_judgments, :standing, :key_prefix,
            cast(:among as text[]), cast(:matching as text[]))
    """
    return int(value(db, sql, **asked._replace(matching=list(asked.matching))._asdict()))


def request_of(db: Connection, audit_id: int) -> Request:
    """What an audit was started with, and the default number of judgments."""
    sql = """
        select min_precision::float8, tag, field, null as max_judgments, standing, key_prefix, among,
            coalesce(matching, '{}') as matching
        from tagrel.audit_records where id = :id
    """
    return rows(db, Request, sql, id=audit_id)[0]


def listed(db: Connection) -> list[Audit]:
    """Newest first."""
    return rows(db, Audit, "select * from tagrel.audits order by audit_id desc")


def numbered(db: Connection, audit_id: int) -> Audit | None:
    return first(db, Audit, "select * from tagrel.audits where audit_id = :id", id=audit_id)


def parts(db: Connection, audit_id: int, rounds: int | None = None) -> list[Part]:
    """The parts of its batches in order, and then its newest `rounds`, or all of them, newest first."""
    own = f"select {', '.join(Part._fields)} from tagrel.audit_parts where audit_id = :id"
    sql = f"""
        ({own} and batch is not null order by batch, field, part)
        union all ({own} and batch is null order by part desc limit :rounds)
    """
    return rows(db, Part, sql, id=audit_id, rounds=rounds)


def curve(db: Connection, audit_id: int) -> list[Point]:
    sql = f"select {', '.join(Point._fields)} from tagrel.audit_curve where audit_id = :id order by part, pairs"
    return rows(db, Point, sql, id=audit_id)


def queue(db: Connection, audit_id: int) -> list[Question]:
    return rows(db, Question, "select image_key, tag from tagrel.audit_queue where audit_id = :id", id=audit_id)


def asking(db: Connection) -> list[int]:
    """The audits that have questions."""
    return column(db, "select distinct audit_id from tagrel.audit_queue")


def certified(
    db: Connection, audit_id: int | None = None, limit: int | None = None, offset: int = 0
) -> Iterator[Certified]:
    """The certified pairs of one audit, or of all audits."""
    sql = """
        select * from tagrel.certified where :id is null or audit_id = :id
        order by audit_id, image_key, tag limit :limit offset :offset
    """
    return stream(db, Certified, sql, id=audit_id, limit=limit, offset=offset)


def any_standing(db: Connection) -> bool:
    return bool(value(db, "select exists (select from tagrel.audit_records where standing)"))

"""Audits, and the pairs that they certify."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field
from sqlalchemy import Connection

from tagrel_index.store.audits import audit_records
from tagrel_index.store.database.connection import call
from tagrel_index.web import downloads
from tagrel_index.web.backend import Shared
from tagrel_index.web.shapes import Conditions, Key, Limit, Offset, Page, Posted, Tag, Words, next_page

router = APIRouter(tags=["audits"])

AuditId = Annotated[int, Field(ge=0, lt=2**31)]


class NewAudit(Posted):
    min_precision: float = Field(allow_inf_nan=False, description="From 0.5 to 0.995.")
    tag: Tag | None = None
    field: Tag | None = None
    max_judgments: int | None = Field(
        default=None, ge=0, lt=2**31, description="Default: 30 / (1 - min_precision) for each field."
    )
    standing: bool = Field(default=False, description="Go on to certify later uploads, from a few spot checks.")
    key_prefix: Key | None = Field(default=None, description="Only the images whose key starts with this.")
    among: list[Key] | None = Field(default=None, description="Only the images with these keys.")
    where: Conditions | Words = Field(default=[], description="COLUMN=VALUE of the catalogue, or a list of such.")


class Audit(BaseModel):
    audit_id: int
    state: audit_records.State
    summary: str
    judged: int
    estimate: float | None = Field(description="The share of right answers among the pairs that reach `threshold`.")
    low: float | None = Field(description="The least precision of those pairs, at 95% confidence.")
    threshold: float | None
    pairs: int = Field(description="How many are certified.")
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
    among: int | None = Field(description="How many keys were given.")
    waiting: int = Field(description="Later suggestions that a standing audit has not decided on yet.")
    refused: int = Field(description="Later suggestions that it refused, because too many of their checks were wrong.")
    matching: list[str] | None = Field(description="The conditions that were given as `where`.")


class Audits(BaseModel):
    results: list[Audit]


class Question(BaseModel):
    image: str
    tag: str


class Questions(BaseModel):
    results: list[Question]


class Point(BaseModel):
    threshold: float
    pairs: int
    expected: float
    judged: int
    estimate: float | None
    proven: bool
    part: int


class Curve(BaseModel):
    results: list[Point]


class Part(BaseModel):
    part: int
    batch: int | None = Field(description="Null for a round of later suggestions.")
    field: str | None
    state: audit_records.PartState
    suggestions: int
    threshold: float | None
    above_threshold: int | None
    judged: int | None
    estimate: float | None


class Parts(BaseModel):
    results: list[Part]


class CertifiedPair(Question):
    audit_id: int
    probability: float


class Certified(Page):
    results: list[CertifiedPair]


def known_audit(db: Connection, audit_id: int) -> audit_records.Audit:
    if not (found := audit_records.numbered(db, audit_id)):
        raise HTTPException(404, f"there is no audit {audit_id}")
    return found


def _described(audit: audit_records.Audit) -> Audit:
    return Audit(summary=audit.in_words(), **audit._asdict())


@router.post("/audits", status_code=201)
def start_audit(backend: Shared, asked: NewAudit) -> Audit:
    """Find out which suggestions of a tag, of a field or of all reach a precision."""
    matching = [asked.where] if isinstance(asked.where, str) else asked.where
    request = audit_records.Request(**asked.model_dump(exclude={"where"}), matching=matching)
    with backend.writing() as db:
        return _described(known_audit(db, audit_records.start(db, request)))


@router.get("/audits")
def list_audits(backend: Shared) -> Audits:
    """Every audit, newest first."""
    with backend.reading() as db:
        return Audits(results=[_described(audit) for audit in audit_records.listed(db)])


@router.get("/audits/{audit_id}")
def read_audit(backend: Shared, audit_id: AuditId) -> Audit:
    """How an audit stands."""
    with backend.reading() as db:
        return _described(known_audit(db, audit_id))


@router.get("/audits/{audit_id}/queue")
def audit_queue(backend: Shared, audit_id: AuditId) -> Questions:
    """The pairs to judge next. Post the answers as judgments, and ask again until it is empty."""
    with backend.reading() as db:
        known_audit(db, audit_id)
        return Questions(results=[Question(image=key, tag=tag) for key, tag in audit_records.queue(db, audit_id)])


@router.get("/audits/{audit_id}/parts")
def audit_parts(backend: Shared, audit_id: AuditId, rounds: Limit = 100) -> Parts:
    """How each field of each batch stands, and then the newest rounds of a standing audit."""
    with backend.reading() as db:
        known_audit(db, audit_id)
        return Parts(results=[Part(**part._asdict()) for part in audit_records.parts(db, audit_id, rounds)])


@router.get("/audits/{audit_id}/curve")
def audit_curve(backend: Shared, audit_id: AuditId) -> Curve:
    """Precision against coverage, as the models expect it and as the answers show it."""
    with backend.reading() as db:
        known_audit(db, audit_id)
        return Curve(results=[Point(**point._asdict()) for point in audit_records.curve(db, audit_id)])


@router.post("/audits/{audit_id}/renew")
def renew_audit(backend: Shared, audit_id: AuditId) -> Audit:
    """Extend an audit to today's models and images. What it certifies stays, and its answers still count."""
    with backend.writing() as db:
        call(db, "renew_audit", audit_id)
        return _described(known_audit(db, audit_id))


@router.delete("/audits/{audit_id}", status_code=204)
def drop_audit(backend: Shared, audit_id: AuditId) -> None:
    """Delete an audit and its certificate. Its answers stay, and go on to train models."""
    with backend.writing() as db:
        call(db, "drop_audit", audit_id)


@router.get("/certified")
def list_certified(
    request: Request, backend: Shared, audit_id: AuditId | None = None, limit: Limit = 100, offset: Offset = 0
) -> Certified:
    """The suggestions that may be accepted unattended."""
    with backend.writing() as db:  # the rows are streamed, which takes a transaction
        found = list(audit_records.certified(db, audit_id, limit + 1, offset))
    results = [CertifiedPair(image=row.image_key, **row._asdict()) for row in found[:limit]]
    return Certified(results=results, next=next_page(request, found, limit, offset))


@router.get("/certified/export", response_class=StreamingResponse)
def download_certified(
    backend: Shared, audit_id: AuditId | None = None, format: downloads.TableForm = "csv"
) -> StreamingResponse:
    """All of them as one file, for one audit or for all."""
    with backend.writing() as db:
        if audit_id is not None:
            known_audit(db, audit_id)
        name = "certified" if audit_id is None else f"certified-{audit_id}"
        header = ("audit_id", "image", "tag", "probability")
        return downloads.of_table(header, audit_records.certified(db, audit_id), name, format)

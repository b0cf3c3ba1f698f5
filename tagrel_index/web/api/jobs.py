"""Status, failures, health and metrics."""

from datetime import datetime
from typing import Literal

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel, Field

from tagrel_index.store.database.connection import DATABASE_ERRORS, call
from tagrel_index.store.jobs.failures import listed as listed_failures
from tagrel_index.store.jobs.status import read as read_status
from tagrel_index.web.api.vocabulary.tags import Queued
from tagrel_index.web.backend import Shared
from tagrel_index.web.shapes import Key, Limit, Posted

router = APIRouter(tags=["operations"])


class Backlog(BaseModel):
    kind: str
    queued: int
    running: int
    failed: int
    started: int
    oldest: datetime | None
    oldest_seconds: float | None
    blocked_by: str | None = Field(description="What a worker's machine lacks.")


class Worker(BaseModel):
    worker: str
    lane: str
    doing: str | None
    seen_at: datetime


class Release(BaseModel):
    release_id: int
    state: str
    models: int
    ranges: int = Field(description="Ranges of images to go through in this state.")
    ranges_done: int


class Blocker(BaseModel):
    reason: str
    cause: str


class Status(BaseModel):
    images: dict[str, int] = Field(description="Counts by state.")
    tags: dict[str, int] = Field(description="Counts by state.")
    jobs: list[Backlog]
    workers: list[Worker]
    failures: int
    release: Release | None = Field(description="The one under way.")
    blockers: list[Blocker] = Field(description="Whatever keeps work from going on.")


class Failure(BaseModel):
    image: str | None
    tag: str | None
    kind: str
    error: str
    attempts: int
    failed_at: datetime


class Failures(BaseModel):
    results: list[Failure]


class Retry(Posted):
    image: Key | None = None


class Health(BaseModel):
    status: Literal["ok"]


@router.get("/status")
def status(backend: Shared) -> Status:
    """Images and tags by state, the backlog, live workers and the number of failures."""
    with backend.reading() as db:
        return Status.model_validate(read_status(db, backend.settings), from_attributes=True)


@router.get("/failures")
def failures(backend: Shared, limit: Limit = 100) -> Failures:
    """Work that was given up, newest first."""
    with backend.reading() as db:
        return Failures(results=[Failure(image=row.image_key, **row._asdict()) for row in listed_failures(db, limit)])


@router.post("/failures/retry", status_code=202)
def retry(backend: Shared, asked: Retry | None = None) -> Queued:
    """Queue failed jobs again: those of one image, or all."""
    with backend.writing() as db:
        return Queued(queued=call(db, "retry_failures", asked and asked.image))


@router.get("/health", openapi_extra={"security": []})
def health(backend: Shared) -> Health:
    """Whether the database answers. It needs no token, and so says no more than that."""
    try:
        with backend.reading() as db:
            db.exec_driver_sql("select 1")
    except DATABASE_ERRORS:
        raise HTTPException(503, "cannot reach the database") from None
    return Health(status="ok")


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(request: Request, backend: Shared) -> Response:
    """Metrics for Prometheus. They are at /metrics too."""
    with backend.reading() as db:
        return Response(
            request.app.state.requests.exposition(read_status(db, backend.settings)),
            media_type=CONTENT_TYPE_PLAIN_0_0_4,
        )

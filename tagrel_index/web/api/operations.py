"""Status, failures, health and metrics."""

from datetime import datetime
from typing import Literal

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel, Field

from tagrel_index.store import reports
from tagrel_index.store.database import DATABASE_ERRORS, call
from tagrel_index.web.api.tags import Queued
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


class Status(BaseModel):
    images: dict[str, int] = Field(description="Counts by state.")
    tags: dict[str, int] = Field(description="Counts by state.")
    jobs: list[Backlog]
    workers: list[Worker]
    failures: int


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
        return Status(**reports.status(db))


@router.get("/failures")
def failures(backend: Shared, limit: Limit = 100) -> Failures:
    """Work that was given up, newest first."""
    with backend.reading() as db:
        return Failures(results=[Failure(image=row.image_key, **row._mapping) for row in reports.failures(db, limit)])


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
        return Response(request.app.state.requests.exposition(db), media_type=CONTENT_TYPE_PLAIN_0_0_4)

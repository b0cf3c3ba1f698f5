"""tagrel.job_status, worker_status, release_status and blockers: how the work stands."""

import shutil
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.settings import Settings
from tagrel_index.store.database.cluster import Cluster
from tagrel_index.store.database.connection import first, pairs, rows, value
from tagrel_index.store.jobs import failures, tag_status

NEARLY_FULL = 64 << 20  # bytes; one batch and its log can take as much


class Backlog(NamedTuple):
    kind: str
    queued: int
    running: int
    failed: int
    started: int
    oldest: datetime | None
    blocked_by: str | None
    oldest_seconds: float | None


class Worker(NamedTuple):
    worker: str
    lane: str
    doing: str | None
    seen_at: datetime


class Release(NamedTuple):
    release_id: int
    state: str
    features: str | None
    models: int
    ranges: int
    ranges_done: int
    opened_at: datetime
    switched_at: datetime | None


class Blocker(NamedTuple):
    reason: str
    cause: str


class Status(NamedTuple):
    images: dict[str, int]
    tags: dict[str, int]
    jobs: list[Backlog]
    workers: list[Worker]
    failures: int
    release: Release | None
    """The one under way."""
    blockers: list[Blocker]

    def as_json(self) -> dict[str, object]:
        return self._asdict() | {
            "jobs": [row._asdict() for row in self.jobs],
            "workers": [row._asdict() for row in self.workers],
            "release": self.release and self.release._asdict(),
            "blockers": [row._asdict() for row in self.blockers],
        }


def backlog(db: Connection) -> list[Backlog]:
    sql = "select *, extract(epoch from now() - oldest)::float8 as oldest_seconds from tagrel.job_status"
    return rows(db, Backlog, sql)


def blockers(db: Connection, settings: Settings) -> list[Blocker]:
    """Those of the view, and the private cluster's disk: when that is full, no worker can write down that it is."""
    found = rows(db, Blocker, "select * from tagrel._blockers() order by 1, 2")
    if settings.database_url is None:
        data = Cluster(settings.home).data.resolve()
        if (free := shutil.disk_usage(data).free) < NEARLY_FULL:
            found.append(Blocker("setup", f"the database's disk is full: {free >> 20} MB are free in {data}"))
    return found


def any_worker(db: Connection) -> bool:
    return bool(value(db, "select exists (select from tagrel.worker_status)"))


def read(db: Connection, settings: Settings, tags: dict[str, int] | None = None) -> Status:
    """The service at a glance. `tags` are the counts by state, if the caller has them."""
    return Status(
        images=pairs(db, "select * from tagrel._images_by_state() order by 2 desc"),
        tags=tag_status.counted_by_state(db) if tags is None else tags,
        jobs=backlog(db),
        workers=rows(db, Worker, "select * from tagrel.worker_status order by worker"),
        failures=failures.count(db),
        release=first(db, Release, "select * from tagrel.release_status where state <> 'done' order by 1 desc"),
        blockers=blockers(db, settings),
    )

"""What commands share: the settings, the database, and waiting for the workers."""

from __future__ import annotations

import time
from functools import cache
from typing import TYPE_CHECKING

from tagrel_index.cli.output import progress, say
from tagrel_index.errors import SetupError, TagrelError

if TYPE_CHECKING:
    from sqlalchemy import Engine

    from tagrel_index.pipeline.caches.workbench import Workbench
    from tagrel_index.settings import Settings

ACTIVITIES = {
    "describe": "Describing images",
    "name": "Reading tag names",
    "train": "Learning tags",
    "rescore": "Scoring images",
    "annotate": "Annotating images",
}


@cache
def settings() -> Settings:
    from tagrel_index.settings import load_settings

    return load_settings()


@cache
def database() -> Engine:
    from tagrel_index.store.schema import open_database

    return open_database(settings())


def configured_database() -> Engine:
    """The database, for a command that changes things: the collection's settings given here are applied first."""
    from tagrel_index.logs import set_up_logging
    from tagrel_index.pipeline.configure import configure

    set_up_logging(settings())
    if changed := configure(database(), settings()):
        say(f"Changed settings: {', '.join(changed)}.")
    return database()


def workbench() -> Workbench:
    from tagrel_index.logs import set_up_logging
    from tagrel_index.pipeline.caches.workbench import Workbench

    set_up_logging(settings())
    return Workbench(settings(), database())


def drain(timeout: float | None = None) -> None:
    """Show progress until no job is left. Workers are started for as long as it takes, if none run."""
    from tagrel_index.pipeline.configure import prepare_models
    from tagrel_index.store import jobs, reports, workers
    from tagrel_index.store.database import autocommit
    from tagrel_workers.app import check_broker
    from tagrel_workers.supervisor import Supervisor, bulk_roles

    engine, started, own_workers = database(), time.monotonic(), False
    totals: dict[str, int] = {}
    with autocommit(engine) as db:
        jobs.unblock(db)
        if not workers.any_in_bulk_lane(db):
            prepare_models(engine, settings())
        with Supervisor(engine, {"TAGREL_LOG_LEVEL": "warning"}) as supervisor, progress() as report:
            while True:
                asked = time.monotonic()
                backlog = reports.backlog(db)
                pause = max(0.1, 20 * (time.monotonic() - asked))
                for row in backlog:
                    if row.blocked_by:
                        raise SetupError(row.blocked_by)
                    left = row.queued + row.running
                    totals[row.kind] = max(totals.get(row.kind, 0), left)
                    if totals[row.kind] and row.kind in ACTIVITIES:
                        report(ACTIVITIES[row.kind], totals[row.kind] - left, totals[row.kind])
                if not any(row.oldest for row in backlog):
                    return
                if timeout is not None and time.monotonic() - started > timeout:
                    raise TagrelError(f"work is still queued after {timeout:g} seconds; `tagrel status` shows it")
                if not own_workers and not workers.any_in_bulk_lane(db):
                    check_broker(settings())
                    supervisor.start(["dispatcher", *bulk_roles(settings())])
                    own_workers = True
                supervisor.replace_dead()
                time.sleep(min(pause, 5))

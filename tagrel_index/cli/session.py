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
    from tagrel_index.store.jobs.status import Blocker

ACTIVITIES = {
    "describe": "Describing images",
    "redescribe": "Describing images again",
    "link": "Indexing images for likeness",
    "name": "Reading tag names",
    "train": "Learning tags",
    "rescore": "Scoring ranges of images",
    "annotate": "Annotating ranges of images",
    "transcribe": "Reading words",
}
SECONDS_BETWEEN_LOOKS = 3  # for what blocks the work


@cache
def settings() -> Settings:
    """Every command that could log anything starts here, so this is where its logging is set up."""
    from tagrel_index.logs import set_up_logging
    from tagrel_index.settings import load_settings

    loaded = load_settings()
    set_up_logging(loaded)
    return loaded


@cache
def database() -> Engine:
    from tagrel_index.store.database.schema import open_database

    return open_database(settings())


def configured_database() -> Engine:
    """The database, for a command that changes things: the collection's settings given here are applied first."""
    from tagrel_index.pipeline.configure import configure
    from tagrel_index.settings import source_of

    if changed := configure(database(), settings()):
        say(f"Changed settings: {', '.join(changed)}.")
        for name, before in changed.items():
            say(f"  {name} was {before}, and is now {getattr(settings(), name)}, because {source_of(name)} says so.")
    return database()


def workbench() -> Workbench:
    from tagrel_index.pipeline.caches.workbench import Workbench

    return Workbench(settings(), database())


def drain(timeout: float | None = None) -> None:
    """Show progress until no job is left. Workers are started for as long as it takes, if none run."""
    from tagrel_index.pipeline.configure import prepare_models
    from tagrel_index.store.attach import attachments
    from tagrel_index.store.database.connection import autocommit
    from tagrel_index.store.jobs import job_queue, status, workers
    from tagrel_workers.app import check_broker
    from tagrel_workers.supervisor import Supervisor, bulk_roles

    engine, started, own_workers = database(), time.monotonic(), False
    totals: dict[str, int] = {}
    mentioned: set[str] = set()
    looked = started
    with autocommit(engine) as db:
        job_queue.unblock(db)
        attachments.watch(db)
        if not workers.any_in_bulk_lane(db):
            prepare_models(engine, settings())
        with Supervisor(engine, {"TAGREL_LOG_LEVEL": "warning"}) as supervisor, progress() as report:
            while True:
                asked = time.monotonic()
                backlog = status.backlog(db)
                pause = max(0.1, 20 * (time.monotonic() - asked))
                for row in backlog:
                    if row.blocked_by:
                        raise SetupError(row.blocked_by)
                    left = row.queued + row.running
                    totals[row.kind] = max(totals.get(row.kind, 0), left)
                    if totals[row.kind] and row.kind in ACTIVITIES:
                        report(ACTIVITIES[row.kind], totals[row.kind] - left, totals[row.kind])
                is_done = not any(row.oldest for row in backlog)
                if is_done or time.monotonic() - looked > SECONDS_BETWEEN_LOOKS:
                    looked = time.monotonic()
                    _mention(status.blockers(db, settings()), mentioned)
                if is_done:
                    return
                if timeout is not None and time.monotonic() - started > timeout:
                    raise TagrelError(f"work is still queued after {timeout:g} seconds; `tagrel status` shows it")
                if not own_workers and not workers.any_in_bulk_lane(db):
                    check_broker(settings())
                    supervisor.start(["dispatcher", *bulk_roles(settings(), engine)])
                    own_workers = True
                supervisor.replace_dead()
                time.sleep(min(pause, 5))


def _mention(blockers: list[Blocker], mentioned: set[str]) -> None:
    """Say each reason for waiting once."""
    for blocker in blockers:
        if blocker.reason not in mentioned:
            mentioned.add(blocker.reason)
            say(f"Blocked: {blocker.cause}.")

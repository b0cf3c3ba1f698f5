"""The two steps for attached tables. Their work is in the SQL files 64_comparing.sql and 65_following.sql."""

from tagrel_index.pipeline.caches.workbench import Workbench
from tagrel_index.store.database.connection import call
from tagrel_index.store.jobs.job_queue import Batch


def follow(bench: Workbench, batch: Batch) -> None:
    _run(batch, "_follow")


def compare(bench: Workbench, batch: Batch) -> None:
    _run(batch, "_compare")


def _run(batch: Batch, function: str) -> None:
    with batch.result() as db:
        batch.await_locks(db, [attachment for attachment in batch.subjects if not call(db, function, attachment)])

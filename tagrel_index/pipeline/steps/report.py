"""The report step: bring the change feed up to date. Its work is in 70_feed.sql."""

from tagrel_index.pipeline.caches.workbench import Workbench
from tagrel_index.store.database.connection import call
from tagrel_index.store.jobs.job_queue import Batch


def report(bench: Workbench, batch: Batch) -> None:
    with batch.result() as db:
        call(db, "_report")

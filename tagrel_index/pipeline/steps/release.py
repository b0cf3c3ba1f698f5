"""The release step. Every move that it makes is in 20_releases.sql."""

from tagrel_index.pipeline.caches.workbench import Workbench
from tagrel_index.store.database.connection import call
from tagrel_index.store.jobs.job_queue import Batch
from tagrel_index.store.vocabulary import tags


def release(bench: Workbench, batch: Batch) -> None:
    # Two transactions, because uploads cannot be scored until one that has switched ends.
    with batch.transaction(locking="tags") as db:
        call(db, "_advance")
    with batch.result(locking="tags") as db:
        call(db, "_follow_models")
        call(db, "_tidy")
        call(db, "_fold_tallies")
        call(db, "_drop_unused_graphs")
        call(db, "_end_head_start")
        tags.remove_unused(db)

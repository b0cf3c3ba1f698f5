"""The forget step: finish the deletion of images."""

from tagrel_index.pipeline.caches.workbench import Workbench
from tagrel_index.store.database import counters
from tagrel_index.store.inputs import images, vectors
from tagrel_index.store.jobs.job_queue import Batch


def forget(bench: Workbench, batch: Batch) -> None:
    bench.tidy_files()
    with batch.result() as db:
        images.forget(db, batch.subjects)
        vectors.mention_change(db, batch.subjects)
        counters.bump(db, "deletions")  # workers on other machines tidy their files when this moves

"""The forget step: finish the deletion of images."""

from tagrel_index.pipeline.caches.samples import tidy_index_files
from tagrel_index.pipeline.caches.workbench import Workbench
from tagrel_index.store.database import counters
from tagrel_index.store.inputs import images, vectors
from tagrel_index.store.jobs.job_queue import Batch


def forget(bench: Workbench, batch: Batch) -> None:
    tidy_index_files(bench.engine, bench.settings.home)
    with batch.result() as db:
        images.forget(db, batch.subjects)
        vectors.mention_change(db, batch.subjects)
        counters.bump(db, "deletions")  # workers on other machines tidy their index files when this moves

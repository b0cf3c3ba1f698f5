"""The forget step: finish the deletion of images."""

from tagrel_index.pipeline.caches.workbench import Workbench
from tagrel_index.store import images, stored_settings
from tagrel_index.store.jobs import Batch


def forget(bench: Workbench, batch: Batch) -> None:
    with bench.engine.connect() as db:
        bench.samples.tidy(db)
    with batch.result() as db:
        # The trigger did this too, but could not see rows that a worker had yet to commit.
        images.forget(db, batch.subjects)
        stored_settings.bump(db, "deletions")  # workers on other machines tidy their index files when this moves

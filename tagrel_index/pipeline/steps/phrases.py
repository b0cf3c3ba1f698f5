"""The read step: embed the phrases that `tagrel.read_text` waits for."""

from tagrel_index.errors import InputError
from tagrel_index.pipeline.caches.workbench import Workbench
from tagrel_index.pipeline.directions import of_phrase, on_windows
from tagrel_index.store.database.connection import autocommit
from tagrel_index.store.inputs import feature_sets
from tagrel_index.store.jobs.job_queue import Batch
from tagrel_index.store.search import phrases


def read(bench: Workbench, batch: Batch) -> None:
    with autocommit(bench.engine) as db:
        stored = feature_sets.active(db)
        for phrase_id, phrase in (phrases.unread(db, stored.id, batch.subjects) if stored else {}).items():
            try:
                direction = of_phrase(bench, db, phrase)
                phrases.answer(db, phrase_id, direction, on_windows(bench, db, direction, None))
            except InputError as error:
                phrases.refuse(db, phrase_id, str(error))
    with batch.result():
        pass

"""The release step: when training drains, re-score with the new models; when that drains, switch to them at once."""

from sqlalchemy import Connection

from tagrel_index.pipeline.caches.workbench import Workbench
from tagrel_index.store import feature_sets, jobs, models, results, stored_settings, vocabulary
from tagrel_index.store.database import call, lock
from tagrel_index.store.jobs import Batch

MANY_MODELS = 200  # they touch nearly every image, and finding out which would read most of the scores


def release(bench: Workbench, batch: Batch) -> None:
    # Two transactions: an image that the second does not see is scored later, and so sees what the first decided.
    with batch.transaction() as db:
        rescoring = jobs.exist(db, "rescore")
        if not rescoring:
            _switch_and_stage(db)
    with batch.result() as db:
        lock(db, "tags")
        settings = stored_settings.read(db)
        if switched := models.settle(db):
            # Only the default selector is sure to leave out the pairs that are not stored.
            if settings.selector == "expected-f" and len(switched) < MANY_MODELS:
                results.enqueue_annotation(db, switched)
            else:
                jobs.enqueue_described(db, "annotate")
        if staged := models.finish_staging(db):
            jobs.enqueue_described(db, "rescore")
        if staged or rescoring:
            jobs.enqueue(db, "release")
        call(db, "prune_models", settings.keep_versions)
        vocabulary.remove_unused(db)


def _switch_and_stage(db: Connection) -> None:
    sets = feature_sets.all_sets(db)
    if not sets:
        return
    active, target = sets[0], sets[-1]
    if target is not active:
        if models.any_in(db, active.id, "staged"):
            models.switch(db)
        rescored = models.any_in(db, target.id, "staged")
        if not rescored and (jobs.exist(db, "describe", "name", "train") or not vocabulary.all_tried(db)):
            return
        if rescored or not models.any_in(db, target.id, "new", "staging"):
            lock(db, "switch")
            feature_sets.drop(db, active.id)
            feature_sets.activate(db, target.id)
            jobs.enqueue_described(db, "annotate")
    models.switch(db)
    models.begin_staging(db, target.id)

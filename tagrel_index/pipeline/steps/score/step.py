"""The score step: some new or edited images get their scores by every entry, and their annotations."""

from tagrel_index.pipeline.caches.workbench import Workbench
from tagrel_index.pipeline.steps.score.storing import (
    blocks_of,
    choose_afresh,
    store_choices,
    store_scores,
)
from tagrel_index.store.database.locks import lock_stripes
from tagrel_index.store.inputs import descriptions, parts
from tagrel_index.store.jobs import job_queue
from tagrel_index.store.jobs.job_queue import Batch
from tagrel_index.store.models import releases
from tagrel_index.store.results import feed, scores


def score(bench: Workbench, batch: Batch) -> None:
    with batch.result() as db:
        releases.keep_from_switching(db)
        lock_stripes(db, batch.subjects, shared=True)
        held = descriptions.hold(db, batch.subjects)
        batch.await_locks(db, held.locked)
        live = [entry for entry in bench.entries.current(db) if entry.ended_by is None]
        blocks = list(blocks_of(bench, db, held.ours, live))
        # What a damaged model stored stays until a new one replaces it.
        scores.delete(db, held.ours, keep=[entry_id for block in blocks for entry_id in block.scored.unreadable])
        for block in blocks:
            store_scores(db, block)
        store_choices(db, held.ours, choose_afresh(db, blocks))
        feed.note_images(db, held.ours)
        job_queue.enqueue(db, "score", sorted(set(parts.files_of(db, held.ours).values())), urgent=batch.urgent)

"""The two steps that keep the search by likeness quick. It is right without them, and slower.

sketch  gives a feature set its frame, the vectors that came before it their sketches, and a large set its graph
link    brings some images' rows in the graph into line with their vectors
"""

from tagrel_index.pipeline.caches.workbench import Workbench
from tagrel_index.scoring.sketches import fit_frame
from tagrel_index.store.database.connection import call
from tagrel_index.store.inputs import feature_sets, sketches, vectors
from tagrel_index.store.jobs import job_queue
from tagrel_index.store.jobs.job_queue import Batch
from tagrel_index.store.search import graphs

AT_ONCE = 2000


def sketch(_: Workbench, batch: Batch) -> None:
    with batch.transaction() as db:
        for stored in feature_sets.all_sets(db):
            if sketches.frame(db, stored.id) is None:
                ids = vectors.shuffled(db, stored.id, AT_ONCE)[0]
                if len(ids) >= call(db, "_vectors_for_a_centre"):
                    sketches.fix_frame(db, stored.id, fit_frame(vectors.read(db, stored, ids)[1]))
    with batch.transaction() as db:
        for stored in feature_sets.all_sets(db):
            frame = sketches.frame(db, stored.id)
            if frame and (missing := sketches.hold_missing(db, stored.id, AT_ONCE)):
                sketches.add(db, stored.id, *vectors.read(db, stored, missing), frame)
                job_queue.enqueue(db, "sketch")  # for the rest
                break
    with batch.result() as db:
        call(db, "_start_graphs")


def link(_: Workbench, batch: Batch) -> None:
    with batch.result() as db:
        graphed = graphs.hold_sets(db)
        graphs.remove(db, batch.subjects)
        for stored in feature_sets.all_sets(db):
            if stored.id in graphed:
                graphs.add(db, stored.id, *vectors.read(db, stored, batch.subjects))

"""What one judgment costs: until its tag's results show what it taught, and until every stored score is exact.

The steps run one at a time in this process, with no pause for further judgments.
"""

import statistics
import time
from collections import Counter
from contextlib import contextmanager
from unittest.mock import patch

from tagrel_index.pipeline.caches import screens
from tagrel_index.store.database.connection import autocommit
from tagrel_index.store.inputs import sketches, vectors
from tagrel_index.store.review import review_queues

BEST = "select image_key from tagrel.search(array[:tag], max_rows => 50)"
ENTRY = "select coalesce(early_entry_id, entry_id) from tagrel._active_models where tag = :tag"
ACTIVE_ENTRY = "select entry_id from tagrel._active_models where tag = :tag"
STORED = f"select image_id from tagrel.scores where entry_id = ({ACTIVE_ENTRY})"


def step_until(service, condition):
    while not condition():
        assert service.step(), "the queue has drained"


def finish(service):
    while service.step():
        pass


@contextmanager
def costs(service):
    """Gives a dictionary that is filled in at the end. A vector counts as four bytes for each number."""
    spent = Counter()

    def counted(read, size):
        def counting(*arguments, **options):
            found = read(*arguments, **options)
            spent["mb_read"] += size(found) / 1e6
            return found

        return counting

    position, started = service.value("select pg_current_wal_insert_lsn()"), time.perf_counter()
    with (
        patch.object(vectors, "read", counted(vectors.read, lambda found: found[1].nbytes)),
        patch.object(sketches, "read_arrays", counted(sketches.read_arrays, lambda found: found.nbytes)),
    ):
        yield spent
    spent["seconds"] = time.perf_counter() - started
    spent["mb_of_log"] = float(service.value("select pg_current_wal_insert_lsn() - :then", then=position)) / 1e6


def until_another(service, entry, tag):
    before = service.value(entry, tag=tag)
    with costs(service) as spent:
        step_until(service, lambda: service.value(entry, tag=tag) != before)
    return spent


def one_judgment(service, tag):
    with autocommit(service.engine) as db:
        card = review_queues.queue(db, "uncertain", tag, 1)[0]
        db.exec_driver_sql("checkpoint")  # so that each page which is touched goes to the log whole, at every size
    service.sql("insert into tagrel.judgments values (:key, :tag, true)", key=card.image_key, tag=tag)
    figures = {"shown": until_another(service, ENTRY, tag)}
    early = set(service.column(BEST, tag=tag))
    figures["exact"] = until_another(service, ACTIVE_ENTRY, tag)
    with costs(service) as figures["annotated"]:
        finish(service)
    figures["early_best_50_that_stay"] = len(early & set(service.column(BEST, tag=tag))) / 50
    return figures


def against_reading_everything(service, tag):
    """The release of the same model again, with every vector read. Whatever more it stores, the screen had missed."""
    screened = set(service.column(STORED, tag=tag))
    service.sql(f"update tagrel.entries set floor = 1 where id = ({ACTIVE_ENTRY})", tag=tag)  # which makes it due
    service.sql("select tagrel._enqueue('release')")
    with patch.object(screens, "MOST_MODELS", 0):
        spent = until_another(service, ACTIVE_ENTRY, tag)
    finish(service)
    whole = set(service.column(STORED, tag=tag))
    return {**spent, "pairs": len(whole), "missed_by_the_screen": len(whole - screened)}


def measure(service, tags):
    """The tags are first trained at this size, which also warms the worker."""
    service.configure(review_pause_seconds=0)
    service.sql("select tagrel.freeze_tag(tag, false), tagrel.retrain(tag) from unnest(:tags) tag", tags=tags)
    finish(service)
    each = {tag: one_judgment(service, tag) for tag in tags}
    yield from each.items()
    for cost in ("seconds", "mb_of_log"):
        yield f"median_{cost}_until_shown", statistics.median(figures["shown"][cost] for figures in each.values())
    yield f"{tags[0]}_reading_everything", against_reading_everything(service, tags[0])

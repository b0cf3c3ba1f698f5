"""What one judgment costs, until every score and annotation is exact, beside a bare scan and a bare COPY."""

import io
import statistics
import time

import numpy as np

from benchmarks.growing import count
from benchmarks.running import idle, logged, seconds_of
from tagrel_index.scoring.model import TagModel
from tagrel_index.scoring.signs import SignWeights
from tagrel_index.store.database.connection import autocommit
from tagrel_index.store.inputs import feature_sets, vectors, windows
from tagrel_index.store.review import review_queues
from tests.service import eventually

ENTRY = "select entry_id from tagrel._active_models where tag = :tag"
RELEASE_STEPS = ("release", "rescore", "annotate", "report")
IN_MEMORY = 24_000  # images, which is far more than the processor's cache holds


class BareScan:
    """One core's pass over some vectors and windows in memory, scaled to the collection."""

    def __init__(self, service):
        with service.engine.connect() as db:
            stored = feature_sets.active(db)
            ids, self.vectors = vectors.read(db, stored, np.arange(1, IN_MEMORY + 1))
            self._windows = windows.read(db, stored.id, ids) if windows.exist(db, stored.id) else None
        self._scale = count(service) / len(ids)

    def seconds(self, weights, window_weights=None):
        def scan():
            self.vectors @ weights
            if window_weights is not None:
                SignWeights(window_weights[None]).pooled(self._windows)

        return self._scale * min(seconds_of(scan) for _ in range(3))


def bare_copy(service, entry, since):
    """Of the entry's scores, and of the choices that were written after a transaction. It is then rolled back."""
    rows = {
        "scores": f"""
            select image_id, -entry_id, score, probability, likely, vouched, doubted, box, owner_chance
            from tagrel.scores where entry_id = {entry} order by 1
        """,
        "selections": f"""
            select -image_id, tag_ids from tagrel.selections where age(xmin) < age('{since}'::xid) order by 1
        """,
    }
    spent, copied = {}, {table: io.BytesIO() for table in rows}
    with service.engine.connect() as db:
        cursor = db.connection.cursor()
        for table, query in rows.items():
            cursor.copy_expert(f"copy ({query}) to stdout (format binary)", copied[table])
            spent[table] = cursor.rowcount
            copied[table].seek(0)
        with logged(service, spent):
            started = time.perf_counter()
            for table, own in copied.items():
                cursor.copy_expert(f"copy tagrel.{table} from stdin (format binary)", own, 1 << 18)
            spent["seconds"] = time.perf_counter() - started
    return spent


def one_judgment(service, homes, scan, tag):
    with autocommit(service.engine) as db:
        card = review_queues.queue(db, "uncertain", tag, 1)[0]
    before, since = service.value(ENTRY, tag=tag), service.value("select pg_current_xact_id()::xid::text")
    with homes.costs() as spent:
        service.sql("insert into tagrel.judgments values (:key, :tag, true)", key=card.image_key, tag=tag)

        def has_ended():
            return service.value(ENTRY, tag=tag) != before or idle(service)

        spent["seconds_until_shown"] = seconds_of(eventually, has_ended, 900, 0.1)
    if (entry := service.value(ENTRY, tag=tag)) == before:
        return {"held_back": True}
    blob = "select blob from tagrel.models where id = (select model_id from tagrel.entries where id = :id)"
    [part] = TagModel.from_bytes(service.value(blob, id=entry)).parts
    scanning, copy = scan.seconds(part.values, part.windows), bare_copy(service, entry, since)
    ours = sum(spent["worker_seconds"][step] for step in RELEASE_STEPS)
    return spent | {
        "has_windows": part.windows is not None,
        "bare_scan_seconds": scanning,
        "bare_copy": copy,
        "release_seconds": ours,
        "release_against_scan_and_copy": ours / (scanning + copy["seconds"]),
        "log_against_copy": spent["mb_of_log"] / copy["mb_of_log"],
        "kb_of_log_for_each_row": 1000 * spent["mb_of_log"] / (copy["scores"] + copy["selections"]),
    }


def measure(service, homes, tags):
    """The tags are first trained at this size, so that a judgment moves a real model as little as it usually does."""
    service.configure(review_pause_seconds=0)
    service.sql("select tagrel.freeze_tag(tag, false), tagrel.retrain(tag) from unnest(:tags) tag", tags=tags)
    homes.drain()
    scan = BareScan(service)
    each = {tag: one_judgment(service, homes, scan, tag) for tag in tags}
    service.sql("select tagrel.freeze_tag(tag) from unnest(:tags) tag", tags=tags)
    homes.drain()
    yield from each.items()
    for figure in ("seconds_until_shown", "release_against_scan_and_copy", "log_against_copy"):
        if found := [figures[figure] for figures in each.values() if figure in figures]:
            yield f"median_{figure}", statistics.median(found)

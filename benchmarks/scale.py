"""The real service on simulated collections of growing size, with 768-d vectors and 2,000 tags.

python -m benchmarks.scale [SIZE...] [--retrainings N] [--home FOLDER]

With --home, each size keeps a folder there: an interrupted run resumes, and a finished one is only queried again.
"""

import argparse
import json
import statistics
import tempfile
import time
from collections import Counter
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import numpy as np
import psutil

from benchmarks.simulated import BLOCK, THEMES, World, tag_name
from tagrel_index.store import relevance, status
from tagrel_index.store.database import autocommit, column
from tests.service import Service, eventually

BLOCKS_PER_FILE = 10
JSON_LOGS = {"TAGREL_LOG_FORMAT": "json"}
VECTORS_READ = """
    select idx_scan from pg_stat_all_tables
    where relid = (select reltoastrelid from pg_class where oid = 'tagrel.vectors'::regclass)
"""


def load(service, images):
    """Import through the command line, a file of 40,000 images at a time. Returns the seconds that it took."""
    world, seconds = World(), 0.0
    vectors, tags = service.home / "vectors.npz", service.home / "tags.csv"
    for first in range(service.value("select count(*) from tagrel.images") // BLOCK, images // BLOCK, BLOCKS_PER_FILE):
        blocks = [world.block(number) for number in range(first, min(first + BLOCKS_PER_FILE, images // BLOCK))]
        np.savez(vectors, keys=np.hstack([b.keys for b in blocks]), vectors=np.vstack([b.vectors for b in blocks]))
        lines = (f"{b.keys[image]},{tag_name(tag)}\n" for b in blocks for image, tag in b.written.tolist())
        tags.write_text("image,tag\n" + "".join(lines))
        started = time.monotonic()
        service.run("import", "vectors", vectors)
        service.run("import", "tags", tags)
        seconds += time.monotonic() - started
    return seconds


def idle(service):
    return not service.value("select exists (select from tagrel.jobs)")


@contextmanager
def workers(service, count=None):
    with service.running("worker", env=JSON_LOGS | ({"TAGREL_WORKERS": str(count)} if count else {})) as process:
        yield process


def seconds_by_step(process):
    batches = [json.loads(line) for line in process.log.read_text().splitlines() if '"finished"' in line]
    seconds = Counter()
    for batch in batches:
        seconds[batch["kind"]] += batch["seconds"]
    return seconds


def drain(service):
    started, peak, read = time.monotonic(), 0, service.value(VECTORS_READ)
    with workers(service) as process:
        while not idle(service):
            with suppress(psutil.Error):
                peak = max([peak, *(child.memory_info().rss for child in psutil.Process(process.pid).children())])
            time.sleep(0.5)
        seconds = time.monotonic() - started
    read = service.value(VECTORS_READ) - read
    return {
        "seconds": seconds,
        "worker_seconds": seconds_by_step(process),
        "worker_peak_mb": peak >> 20,
        "reads_of_each_vector": read / service.value("select count(*) from tagrel.images"),
    }


def megabytes(service):
    sizes = """
        select relname, pg_total_relation_size(oid) >> 20 from pg_class
        where relnamespace = 'tagrel'::regnamespace and relkind = 'r' order by 2 desc
    """
    tables = dict(service.sql(sizes))
    return {"all": sum(tables.values())} | dict(list(tables.items())[:8])


def query_milliseconds(service):
    """Medians over 100 tags of all frequencies: as first asked, and at once again, when nothing comes from the disk.

    The second tag of a search is of the same theme, or of another.
    """
    learned = set(service.column("select tag from tagrel.tag_status where state = 'ready'"))
    tags = [number for number in range(2000 - THEMES) if {tag_name(number + n) for n in (0, 1, THEMES)} <= learned]
    tags = np.random.default_rng(0).choice(tags, 100, replace=False).tolist()
    keys = service.column("select key from tagrel.images order by hashint8(id) limit 100")
    best = "select * from tagrel.relevance where tag = :tag order by probability desc limit 50"
    queries = {
        "best_50": lambda db, n: relevance.search(db, [tag_name(tags[n])], limit=50),
        "best_50_from_the_view": lambda db, n: column(db, best, tag=tag_name(tags[n])),
        "two_related_tags": lambda db, n: relevance.search(db, [tag_name(tags[n] + d) for d in (0, THEMES)], limit=50),
        "two_unrelated_tags": lambda db, n: relevance.search(db, [tag_name(tags[n] + d) for d in (0, 1)], limit=50),
        "one_images_tags": lambda db, n: relevance.of_image(db, keys[n]),
    }
    medians = {}
    with autocommit(service.engine) as db:
        for name, query in queries.items():
            times = [[seconds_of(query, db, n) for _ in ("first", "again")] for n in range(100)]
            medians[name] = (1000 * np.median(times, axis=0)).tolist()
        medians["status"] = 1000 * min(seconds_of(status.read, db, service.settings) for _ in range(2))
    return medians


def seconds_of(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def upload(service, key, vector, tags=()):
    """Add one image, and wait until it is annotated."""
    service.add_vectors({key: (vector, tags)})
    done = "select from tagrel.image_status where image_key = :key and state = 'done'"
    eventually(lambda: service.sql(done, key=key), pause=0.005)


def uploads(service, count=20):
    """Tagged uploads: the first to workers that are just starting, the others to idle ones."""
    vectors, times = World().block(10**6).vectors, []
    with workers(service) as process:
        for number in range(count + 1):
            times.append(seconds_of(upload, service, f"upload {number}", vectors[number], [tag_name(number)]))
            eventually(lambda: idle(service))
            if number == 0:
                first = seconds_by_step(process)
    work = (seconds_by_step(process) - first).total() / count
    service.sql("delete from tagrel.images where key like 'upload %'")
    return {"after_a_restart": times[0], "median": statistics.median(times[1:]), "worker_seconds_each": work}


def training_seconds(service):
    """The survey and training of each of five common tags, in this process. The models are released afterwards."""
    service.settle()

    def retrain(number):
        service.sql("select tagrel.retrain(:tag)", tag=tag_name(number))
        while service.sql("select from tagrel.jobs where kind = 'train'"):
            service.step()

    times = []
    for number in range(6):
        times.append(seconds_of(retrain, number))
        service.sql("delete from tagrel.jobs")
    service.sql("select tagrel._enqueue('release')")
    service.run("wait")
    return {"first": times[0], "median": statistics.median(times[1:])}


def measure(service, images, retrainings):
    service.run("db", "start")
    yield "import_seconds", load(service, images)
    yield "learning", drain(service)
    yield "tags", dict(service.sql("select state, count(*) from tagrel.tag_status group by 1"))
    yield "scores_for_each_image", service.value("select count(*) from tagrel.scores") / images
    yield "megabytes", megabytes(service)
    service.sql("analyze")  # as autovacuum soon would
    yield "query_milliseconds", query_milliseconds(service)
    yield "upload_seconds", uploads(service)
    yield "one_tag_seconds", training_seconds(service)
    for _ in range(retrainings):
        service.sql("select tagrel.retrain()")
        yield "retraining", drain(service) | {"megabytes": megabytes(service)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[12_000, 120_000], help=f"multiples of {BLOCK:,}")
    parser.add_argument("--retrainings", type=int, default=0, help="then retrain every tag so many times")
    parser.add_argument("--home", type=Path)
    arguments = parser.parse_args()
    for images in arguments.sizes:
        with tempfile.TemporaryDirectory() as scratch:
            service = Service((arguments.home or Path(scratch)).resolve() / str(images))
            with nullcontext() if arguments.home else service:
                for name, figures in measure(service, images, arguments.retrainings):
                    rounded = json.loads(json.dumps(figures), parse_float=lambda text: round(float(text), 3))
                    print(f"{images:,} {name}: {json.dumps(rounded)}", flush=True)


if __name__ == "__main__":
    main()

"""The real service on a simulated collection of growing size, with 768-d vectors and 2,000 tags.

python -m benchmarks.scale [SIZE...] [--only PART...] [--home FOLDER]

With --home the databases are kept there: an interrupted run resumes, and a finished one is only measured again.
"""

import argparse
import json
import statistics
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

import numpy as np

from benchmarks import corrections
from benchmarks.growing import count, grow, idle, start_server, workers
from benchmarks.simulated import BLOCK, TAGS, THEMES, World, tag_name
from tagrel_index.store.database.connection import autocommit, column
from tagrel_index.store.jobs import status
from tagrel_index.store.results import relevance
from tagrel_index.store.review import review_queues
from tagrel_index.store.search import searches
from tests.service import Service, eventually

ASKINGS = 100
JUDGED_PLACES = (0.02, 0.1, 0.5)  # among the learned tags, from the commonest


def seconds_of(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def learned_tags(service):
    return sorted(service.column("select tag from tagrel.tag_status where state = 'ready' and quality is not null"))


def storage(service):
    sizes = """
        select relname, pg_total_relation_size(oid) / 1e6::float8 from pg_class
        where relnamespace = 'tagrel'::regnamespace and relkind = 'r' order by 2 desc
    """
    tables = dict(service.sql(sizes))
    yield "megabytes", {"all": sum(tables.values())} | dict(list(tables.items())[:12])
    yield "scores_for_each_image", service.value("select count(*) from tagrel.scores") / count(service)


def queries(service):
    """Median milliseconds: as first asked, and at once again, when nothing comes from the disk.

    The tags are of all frequencies. The second tag of a search is of the same theme, or of another.
    """
    learned = set(learned_tags(service))
    numbers = [n for n in range(TAGS - THEMES) if {tag_name(n + more) for more in (0, 1, THEMES)} <= learned]
    numbers = np.random.default_rng(0).choice(numbers, ASKINGS, replace=False).tolist()
    keys = service.column("select key from tagrel.images order by hashint8(id) limit :count", count=ASKINGS)
    best = "select * from tagrel.relevance where tag = :tag order by probability desc limit 50"
    client = service.client()

    def tags(n, *more):
        return searches.Query([tag_name(numbers[n] + each) for each in (0, *more)])

    for_each_tag = {
        "best_50": lambda db, n: searches.find(db, tags(n), 50),
        "best_50_from_the_view": lambda db, n: column(db, best, tag=tag_name(numbers[n])),
        "two_related_tags": lambda db, n: searches.find(db, tags(n, THEMES), 50),
        "two_unrelated_tags": lambda db, n: searches.find(db, tags(n, 1), 50),
        "one_images_tags": lambda db, n: relevance.of_image(db, keys[n]),
        "doubtful_queue_of_a_tag": lambda db, n: review_queues.queue(db, "doubtful", tag_name(numbers[n]), 50),
    }
    for_the_collection = {
        "doubtful_queue": lambda db, _: review_queues.queue(db, "doubtful", None, 50),
        "status": lambda db, _: status.read(db, service.settings),
        "metrics": lambda *_: client.get("/metrics").raise_for_status(),
        "front_page": lambda *_: client.get("/").raise_for_status(),
    }
    with autocommit(service.engine) as db:
        for asked, askings in ((for_each_tag, ASKINGS), (for_the_collection, 9)):
            for name, query in asked.items():
                times = [[seconds_of(query, db, n) for _ in ("first", "again")] for n in range(askings)]
                yield f"{name}_ms", (1000 * np.median(times, axis=0)).tolist()


def judgments(service):
    tags = learned_tags(service)
    yield from corrections.measure(service, [tags[int(place * len(tags))] for place in JUDGED_PLACES])


def uploads(service, count=20):
    """Tagged uploads, until each is annotated: the first to workers that are just starting, the others to idle ones."""

    def upload(key, vector, tags):
        service.add_vectors({key: (vector, tags)})
        done = "select from tagrel.image_status where image_key = :key and state = 'done'"
        eventually(lambda: service.sql(done, key=key), pause=0.005)

    vectors, times = World().block(10**6).vectors, []
    with workers(service):
        for number in range(count + 1):
            times.append(seconds_of(upload, f"upload {number}", vectors[number], [tag_name(number)]))
            eventually(lambda: idle(service))
        service.sql("delete from tagrel.images where key like 'upload %'")
        eventually(lambda: idle(service))
    yield "upload_seconds", {"after_a_restart": times[0], "median": statistics.median(times[1:])}


PARTS = {part.__name__: part for part in (storage, queries, uploads, judgments)}


def report(images, name, figures):
    rounded = json.loads(json.dumps(figures), parse_float=lambda text: round(float(text), 3))
    print(f"{images:,} {name}: {json.dumps(rounded)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[12_000, 120_000], help=f"multiples of {BLOCK:,}")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--home", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        growing = Service((arguments.home or Path(scratch)).resolve())
        with nullcontext() if arguments.home else growing:
            start_server(growing)
            services = grow(growing, sorted(arguments.sizes), report)
            for service in services.values():
                with autocommit(service.engine) as db:
                    db.exec_driver_sql("vacuum (analyze, process_toast false)")  # as autovacuum soon would
            for part in arguments.only:
                for images, service in services.items():
                    for name, figures in PARTS[part](service):
                        report(images, name, figures)


if __name__ == "__main__":
    main()

"""The real service on a simulated collection of growing size, with workers in separate homes and a read replica.

python -m benchmarks.scale [SIZE...] [--home FOLDER] [--only PART...] [--tags N] [--width N] [--no-windows] ...

growing.py says what is loaded directly. With --home the collection and its figures are kept there, so that the same
command resumes. Its server then keeps running, until `TAGREL_HOME=FOLDER tagrel db stop`.
"""

import argparse
import json
import statistics
import tempfile
import time
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from pydantic import SecretStr
from threadpoolctl import threadpool_limits

from benchmarks import corrections, growing
from benchmarks.running import Homes, seconds_of
from benchmarks.simulated import BLOCK, TAGS, THEMES, World, tag_name
from tagrel_index.store.database.connection import autocommit, column
from tagrel_index.store.jobs import status
from tagrel_index.store.results import relevance
from tagrel_index.store.review import review_queues
from tagrel_index.store.search import searches
from tests.search.spread import replica_of
from tests.service import Service, eventually

DEFAULT_WIDTH = 1536  # that of the default features
ASKINGS = 40
JUDGED_PLACES = (0.015, 0.1, 0.5)  # among the visible tags, from the commonest
BEST = 50


@dataclass
class Run:
    service: Service
    homes: Homes
    world: World
    has_replica: bool


def loading(service, world, images, with_windows):
    growing.load(service, world, images, with_windows)
    yield "simulated", {"width": world.width, "tags": world.tags, "windows": with_windows}


def scoring(run):
    """A release of every model, which also gives the new images their first results."""
    with run.homes.costs() as spent:
        growing.release_every_model(run.service)
    yield "release_of_every_model", spent | {"worker_mb": run.homes.most_memory_mb()}
    with autocommit(run.service.engine) as db:
        db.exec_driver_sql("vacuum (analyze, process_toast false)")  # as autovacuum soon would


def storage(run):
    """Bytes for each image. The sketches count as beside the vectors, though they are in the same table."""
    images = growing.count(run.service)
    sizes = """
        select relname, pg_total_relation_size(oid), pg_total_relation_size(reltoastrelid) from pg_class
        where relnamespace = 'tagrel'::regnamespace and relkind = 'r' order by 2 desc
    """
    tables = {name: (whole, toasted or 0) for name, whole, toasted in run.service.sql(sizes)}
    fixed = sum(tables.pop(name)[0] for name in ("models", "held_out_scores"))
    numbers = max(tables["vectors"][1], 4 * run.world.width * images)  # a narrow vector stays in its row
    own = {"vectors": numbers, "windows": tables.pop("windows")[0]}
    beside = {name: whole for name, (whole, _) in tables.items()} | {"vectors": tables["vectors"][0] - own["vectors"]}
    files = sum(path.stat().st_size for path in run.service.home.glob("worker-*/ranges/*/*"))
    figures = own | {"workers_files": files, "beside_the_vectors": sum(beside.values())}
    yield "bytes_for_each_image", {name: size // images for name, size in figures.items()}
    yield "beside_the_vectors", {name: size // images for name, size in beside.items() if size >= 10 * images}
    yield "models_mb", fixed / 1e6
    yield "scores_for_each_image", run.service.value("select count(*) from tagrel.scores") / images


def queries(run):
    """Median milliseconds: as first asked, and at once again, when nothing comes from the disk.

    The tags are of all frequencies. The second tag of a search is of the same theme, or of another.
    """
    service, rng = run.service, np.random.default_rng(0)
    numbers = rng.choice(run.world.tags - THEMES, ASKINGS, replace=False).tolist()
    ids = rng.integers(1, growing.count(service), ASKINGS).tolist()
    keys = service.column("select key from unnest(:ids) id join tagrel.images using (id)", ids=ids)
    best = f"select * from tagrel.relevance where tag = :tag order by probability desc limit {BEST}"

    def tags(n, *more):
        return searches.Query([tag_name(numbers[n] + each) for each in (0, *more)])

    for_each_tag = {
        "best_50": lambda db, n: searches.find(db, tags(n), BEST),
        "best_50_from_the_view": lambda db, n: column(db, best, tag=tag_name(numbers[n])),
        "two_related_tags": lambda db, n: searches.find(db, tags(n, THEMES), BEST),
        "two_unrelated_tags": lambda db, n: searches.find(db, tags(n, 1), BEST),
        "one_images_tags": lambda db, n: relevance.of_image(db, keys[n]),
        "doubtful_queue_of_a_tag": lambda db, n: review_queues.queue(db, "doubtful", tag_name(numbers[n]), BEST),
        "uncertain_queue_of_a_tag": lambda db, n: review_queues.queue(db, "uncertain", tag_name(numbers[n]), BEST),
    }
    with replica_of(service) if run.has_replica else nullcontext() as url:
        client = service.client(replica_url=url and SecretStr(url))
        for_the_collection = {
            "doubtful_queue": lambda db, _: review_queues.queue(db, "doubtful", None, BEST),
            "status": lambda db, _: status.read(db, service.settings),
            "metrics": lambda *_: client.get("/metrics").raise_for_status(),
            "front_page": lambda *_: client.get("/").raise_for_status(),
            "like_an_image": lambda _, n: client.get(f"/api/v1/search?like={keys[n]}&limit={BEST}").raise_for_status(),
        }
        reader = Service(service.home, database_url=url) if url else service
        with autocommit(reader.engine) as db:
            yield "queries_on_a_replica", db.exec_driver_sql("select pg_is_in_recovery()").scalar()
            for asked, askings in ((for_each_tag, ASKINGS), (for_the_collection, 7)):
                for name, query in asked.items():
                    times = [[seconds_of(query, db, n) for _ in ("first", "again")] for n in range(askings)]
                    yield f"{name}_ms", (1000 * np.median(times, axis=0)).tolist()
    scan = corrections.BareScan(service)
    yield "bare_scan_of_the_vectors_ms", 1000 * scan.seconds(scan.vectors[0])


def judgments(run):
    """Of a common, a middling and a rare tag, each of which can be seen in the vectors."""
    visible = np.flatnonzero(run.world.directions.any(axis=1))
    tags = [tag_name(visible[int(place * len(visible))]) for place in JUDGED_PLACES]
    yield from corrections.measure(run.service, run.homes, tags)


def uploads(run, count=10):
    """Tagged uploads of vectors, each until it is annotated. The log is counted from one checkpoint for all of them."""
    service, block, times = run.service, run.world.block(10**6), []

    def upload(number):
        key, tags = f"upload {number}", [tag_name(tag) for image, tag in block.written.tolist() if image == number]
        service.add_vectors({key: (block.vectors[number], tags)})
        done = "select from tagrel.image_status where image_key = :key and state = 'done'"
        eventually(lambda: service.sql(done, key=key), 300, 0.005)

    with run.homes.costs() as spent:
        for number in range(count):
            times.append(seconds_of(upload, number))
            time.sleep(0.3)
    service.sql("delete from tagrel.images where key like 'upload %'")
    run.homes.drain()
    yield "upload", {"median_seconds": statistics.median(times), "kb_of_log": 1000 * spent["mb_of_log"] / count}


PARTS = {part.__name__: part for part in (storage, judgments, uploads, queries)}


def once(home, images, name, measure):
    """Print a part's figures, which are measured unless the home has them already."""
    kept = home / f"figures-{images}-{name}.json"
    if not kept.exists():
        started = time.monotonic()
        kept.write_text(json.dumps([*measure(), (f"{name}_took_seconds", time.monotonic() - started)]))
    for figure, values in json.loads(kept.read_text(), parse_float=lambda text: round(float(text), 3)):
        print(f"{images:,} {figure}: {json.dumps(values)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sizes", nargs="*", type=int, default=[12_000, 120_000], help=f"multiples of {BLOCK:,}")
    parser.add_argument("--home", type=Path)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--tags", type=int, default=TAGS, help=f"a multiple of {THEMES}, from {2 * THEMES}")
    parser.add_argument("--width", type=int, default=DEFAULT_WIDTH)
    parser.add_argument("--homes", type=int, default=2)
    parser.add_argument("--no-windows", action="store_true")
    parser.add_argument("--no-replica", action="store_true", help="a replica takes the database's disk again")
    given = parser.parse_args()
    if any(size % BLOCK or size <= 0 for size in given.sizes) or given.tags % THEMES or given.tags < 2 * THEMES:
        parser.error(f"sizes are multiples of {BLOCK:,}, and --tags is one of {THEMES}, from {2 * THEMES}")
    world, with_windows = World(given.width, given.tags), not given.no_windows
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        service = Service((given.home or Path(scratch)).resolve())
        with nullcontext() if given.home else service:
            growing.start_server(service)
            growing.plant(service, world, with_windows)
            for images in sorted(given.sizes):
                once(service.home, images, "loading", partial(loading, service, world, images, with_windows))
                with Homes(service, given.homes) as homes:
                    run = Run(service, homes, world, not given.no_replica)
                    for part in (scoring, *(PARTS[name] for name in given.only)):
                        once(service.home, images, part.__name__, partial(part, run))


if __name__ == "__main__":
    main()

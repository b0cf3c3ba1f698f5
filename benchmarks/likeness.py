"""The best 50 by likeness, by a phrase and by a detail: with workers and in SQL alone, beside a bare scan in memory.

python -m benchmarks.likeness [--images N | --real MIRFLICKR_FOLDER] [--home FOLDER] [--homes 2] [--replica]

Simulated collections have the default features' width, and windows. A simulated phrase is a tag's direction, away from
every picture. A simulated window is its picture's signs with a quarter flipped, so a detail's recall says little here.
The real vectors have no windows. The bare scan counts the differing bits of every image's signs, on one core.

100,000 images take about three minutes and 2.8 GB, 1.2 of it in range files. With --home the collection is kept there:
a run resumes, and a larger one adds to it. The newest PostgreSQL that is found is used, so put one that has pgvector on
the PATH to measure that.
"""

import argparse
import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from numba import njit

from benchmarks.served import running
from benchmarks.simulated import BLOCK, World
from tagrel_index.pipeline.caches.ranges import Ranges
from tagrel_index.scoring.nearest import Nearest, SketchedRange
from tagrel_index.scoring.sketches import unit_rows
from tagrel_index.scoring.sought import Detail, Sought
from tagrel_index.scoring.windows import BITS, COUNT, WINDOWS
from tagrel_index.store.database.connection import autocommit, call, run, value
from tagrel_index.store.database.schema import reach_server, upgrade
from tagrel_index.store.inputs import feature_sets, range_stamps, sketches, vectors, windows
from tagrel_index.store.search import searches
from tagrel_index.store.search.searches import Query
from tests.features.reference_vectors import join_reference, name_rows
from tests.search.spread import replica_of, searching, store
from tests.service import Service, eventually

WIDTH, BEST, QUERIES = 1536, 50, 20
BREADTHS = (50, 75, 100, 150, 200, 300, 400, 600, 800, 1000)
IMAGES_READ = (150, 300, 600, 1200)
# A request that stayed behind without its answer would be answered again.
FORGET = "delete from tagrel.search_requests; delete from tagrel.shortlists"
AXES = np.random.default_rng(0).standard_normal((WIDTH, BITS), dtype=np.float32)


def simulated(images):
    world = World(WIDTH)

    def block(number):
        matrix = world.block(number).vectors
        noise = np.frombuffer(np.random.default_rng(number).bytes(2 * BLOCK * COUNT * BITS // 8), np.uint8)
        one, other = noise.reshape(2, BLOCK, COUNT, -1)
        own = np.zeros(BLOCK, WINDOWS)
        own["signs"], own["boxes"] = np.packbits(matrix @ AXES > 0, axis=1)[:, None] ^ (one & other), (0, 0, 255, 255)
        return matrix, own

    phrases = unit_rows(world.directions[np.flatnonzero(world.directions.any(axis=1))[::50][:QUERIES]])
    return lambda stored: map(block, range(stored // BLOCK, images // BLOCK)), phrases


def real(folder):
    def read(name):
        return np.load(folder / f"{name}.npz")["vectors"]

    parts = [join_reference(read(f"{part}-siglip"), read(f"{part}-vectors")) for part in ("collection", "uploads")]
    matrix = np.vstack(parts)
    phrases = name_rows(read("names-siglip"))[7::69][:QUERIES]
    return lambda stored: ((matrix[at : at + 3000], None) for at in range(stored, len(matrix), 3000)), phrases


def load(service, blocks_after):
    count = before = service.value("select count(*) from tagrel.images")
    for matrix, own_windows in blocks_after(count):
        store(service, list(range(count + 1, count + len(matrix) + 1)), matrix, own_windows)
        service.settle()
        count += len(matrix)
    if count > before:
        with autocommit(service.engine) as db:
            db.exec_driver_sql("vacuum (analyze, process_toast false)")
    return count


def questions(db, count, phrases):
    """For each kind of search: its queries, each with what the workers are to rank by."""
    stored = feature_sets.active(db)
    examples, pictures = vectors.read(db, stored, np.linspace(1, count, QUERIES).astype(int))
    kinds = {
        "likeness": [
            (Query(like_image=str(image)), Sought(picture.astype(float)))
            for image, picture in zip(examples, unit_rows(pictures), strict=True)
        ],
        "phrase": [(Query(phrase_vector=own.tolist()), Sought(own.astype(float))) for own in phrases],
    }
    if windows.exist(db, stored.id):
        kinds["phrase_with_regions"] = []
        for query, sought in kinds["phrase"]:
            weights = (sought.direction @ AXES).tolist()
            planes = value(db, "select tagrel._as_detail(cast(:weights as real[]))::text[]", weights=weights)
            detail = Detail(np.array([list(plane) for plane in planes]) == "1", call(db, "_detail_reach"), 0.5)
            kinds["phrase_with_regions"].append(
                (query._replace(window_weights=weights), sought._replace(detail=detail))
            )
    return kinds


def every_range(service, db, homes):
    """From the workers' files, where there are any."""
    stored = feature_sets.active(db)
    ranges = [Ranges(service.settings.model_copy(update={"home": home, "range_files_gb": 0})) for home in homes]
    for number in sorted(range_stamps.of_set(db, stored.id)):
        yield next((own for own in ranges if own.path(stored, number).exists()), ranges[0]).read(db, stored, number)


def true_best(service, db, homes, kinds):
    """Each query's best images when all are scored exactly, and every image's signs."""
    frame, signs = sketches.frame(db, feature_sets.active(db).id), []
    best = {kind: [[] for _ in asked] for kind, asked in kinds.items()}
    for held in every_range(service, db, homes):
        signs.append(np.packbits(held.vectors > frame.centre, axis=1).view(np.uint64))
        nearest = as_nearest([held], frame)
        for kind, asked in kinds.items():
            for so_far, (_, sought) in zip(best[kind], asked, strict=True):
                found = nearest.find(sought, BEST + 1, read=len(held.ids))
                so_far[:] = sorted([*so_far, *zip(-found.scores, found.ids, strict=True)])[: BEST + 1]
    truths = {
        kind: [
            [str(image) for _, image in ranked if str(image) != query.like_image][:BEST]
            for ranked, (query, _) in zip(best[kind], asked, strict=True)
        ]
        for kind, asked in kinds.items()
    }
    return truths, np.vstack(signs)


def as_nearest(ranges, frame):
    sketched = [SketchedRange(held.stamp, held.ids, held.vectors, held.windows, frame) for held in ranges]
    return Nearest(sketched, frame, ThreadPoolExecutor(1), 1)


@njit
def bare_scan(signs, sought):
    differing = np.zeros(len(signs), np.uint16)
    for image in range(len(signs)):
        total = np.uint64(0)
        for word in range(len(sought)):
            bits = signs[image, word] ^ sought[word]  # The compiler makes one instruction of the next four lines.
            bits -= (bits >> np.uint64(1)) & np.uint64(0x5555555555555555)
            bits = (bits & np.uint64(0x3333333333333333)) + ((bits >> np.uint64(2)) & np.uint64(0x3333333333333333))
            bits = (bits + (bits >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
            total += (bits * np.uint64(0x0101010101010101)) >> np.uint64(56)
        differing[image] = total
    return differing


def timed(search, asked, truths, before=lambda: None):
    """The median milliseconds of the quickest of three askings, and the recall."""
    times, recalls = [], []
    for question, truth in zip(asked, truths, strict=True):
        seconds = []
        while len(seconds) < 3 and sum(seconds) < 0.5:
            before()
            started = time.perf_counter()
            found = search(question)
            seconds.append(time.perf_counter() - started)
        times.append(min(seconds))
        recalls.append(len(set(map(str, found)) & set(truth)) / BEST)
    return {"ms": round(1000 * float(np.median(times)), 2), "recall": round(float(np.mean(recalls)), 3)}


def bare_graph(db, asked, truths):
    """pgvector's own query on the same index, at the narrowest search that reaches a recall of 0.95."""
    set_id = feature_sets.active(db).id
    rows = f"select image_id from tagrel.graph where feature_set_id = {set_id}"
    key = call(db, "_graph_key", set_id)
    queries = [
        f"{rows} and image_id <> {query.like_image} order by {key} <#> '{sought.direction.tolist()}' limit {BEST}"
        for query, sought in asked
    ]
    for breadth in BREADTHS:
        run(db, f"set hnsw.ef_search = {breadth}")
        if (figures := timed(lambda sql: db.exec_driver_sql(sql).scalars().all(), queries, truths))["recall"] >= 0.95:
            break
    run(db, "reset hnsw.ef_search")
    return figures | {"ef_search": breadth}


def recall_by_images_read(nearest, asked, truths):
    """A small collection is mostly scored exactly, so this shows what the signs lose when they must choose few."""
    return {
        read: timed(lambda own, read=read: nearest.find(own[1], BEST + 1, read).ids, asked, truths)["recall"]
        for read in IMAGES_READ
    }


def all_searched(db, homes):
    """Whether every home answers, and no range is left out."""
    run(db, FORGET)
    run(db, f"call tagrel.prepare_search(phrase_vector => array_fill(1, '{{{WIDTH}}}'))")
    sql = """
        select count(*) = :homes and bool_and(tagrel._unsearched_ranges(tagrel._searched_set(), digest) = '{}')
        from tagrel.shortlists
    """
    return value(db, sql, homes=len(homes))


def measure(service, db, count, phrases, homes, replica):
    def search(question):
        return [row.image_key for row in searches.find(db, question[0], BEST, replica=replica)]

    def forget():
        run(db, FORGET)

    kinds, stored = questions(db, count, phrases), feature_sets.active(db)
    started = time.perf_counter()
    with searching(service, homes):
        eventually(lambda: all_searched(db, homes), 120 + count / 200, pause=1)
        yield "seconds_until_every_range_is_held", round(time.perf_counter() - started, 1)
        truths, signs = true_best(service, db, homes, kinds)
        scan = timed(lambda sought: bare_scan(signs, sought)[:0], signs[:QUERIES], [[]] * QUERIES)["ms"]
        yield "bare_scan_ms", scan
        for kind, asked in kinds.items():
            figures = timed(search, asked, truths[kind], forget)
            yield f"{kind}_with_workers", figures | {"times_the_bare_scan": round(figures["ms"] / scan, 1)}
    forget()
    for kind, asked in kinds.items():
        yield f"{kind}_in_sql_alone", timed(search, asked, truths[kind])
    if call(db, "_has_graph", stored.id):
        yield "likeness_by_bare_pgvector", bare_graph(db, kinds["likeness"], truths["likeness"])
    if "phrase_with_regions" not in kinds:
        nearest = as_nearest(every_range(service, db, homes), sketches.frame(db, stored.id))
        for kind, asked in kinds.items():
            yield f"{kind}_recall_by_images_read", recall_by_images_read(nearest, asked, truths[kind])
    few = Query(like_image="1", among=[str(image) for image in range(500, count, 1000)])
    yield "among_one_in_a_thousand_ms", timed(search, [[few]], [[]])["ms"]
    sizes = """
        select relname, pg_total_relation_size(oid) / :count from pg_class
        where relnamespace = 'tagrel'::regnamespace and relname ~ '^(vectors|windows|graph)$'
    """
    filed = sum(path.stat().st_size for home in homes for path in home.rglob("*.range"))
    yield "bytes_for_each_image", dict(service.sql(sizes, count=count)) | {"range files": filed // count}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--images", type=int, default=12_000, help=f"a multiple of {BLOCK:,}")
    parser.add_argument("--real", type=Path)
    parser.add_argument("--home", type=Path)
    parser.add_argument("--homes", type=int, default=1, help="of search workers, which share only the database")
    parser.add_argument("--replica", action="store_true", help="search on a streaming replica, which is a second copy")
    arguments = parser.parse_args()
    blocks_after, phrases = real(arguments.real) if arguments.real else simulated(arguments.images)
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        service = stack.enter_context(running(arguments.home) if arguments.home else Service(scratch))
        upgrade(reach_server(service.settings), service.settings)
        count, replica = load(service, blocks_after), None
        print(f"images: {count}", flush=True)
        if arguments.replica:
            replica = stack.enter_context(
                Service(scratch, database_url=stack.enter_context(replica_of(service)))
            ).engine
        homes = [service.home / f"worker-{number}" for number in range(arguments.homes)]
        db = stack.enter_context(autocommit(service.engine))
        for name, figures in measure(service, db, count, phrases, homes, replica):
            print(f"{name}: {json.dumps(figures)}", flush=True)


if __name__ == "__main__":
    main()

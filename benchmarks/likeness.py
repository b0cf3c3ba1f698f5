"""The best 50 by likeness and by text from SQL, beside a scan of every vector and a bare pgvector query.

python -m benchmarks.likeness [--images N | --real MIRFLICKR_FOLDER] [--home FOLDER]

Simulated collections have the default features' width. A simulated text is a tag's direction, away from every picture.
The newest PostgreSQL that is found is used, so put one that has pgvector on the PATH to measure that.
With --home the collection is kept there, and only queried the next time.
"""

import argparse
import json
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

import numpy as np

from benchmarks.simulated import BLOCK, World
from tagrel_index.scoring.sketches import unit_rows
from tagrel_index.store.database.connection import autocommit, call, column, run, value
from tagrel_index.store.database.schema import reach_server, upgrade
from tagrel_index.store.inputs import feature_sets, vectors
from tests.features.reference_vectors import join_reference, name_rows
from tests.service import Service

WIDTH, BEST, QUERIES, CHUNK = 1536, 50, 20, 2000
BREADTHS = (50, 75, 100, 150, 200, 300, 400, 600, 800, 1000)


def simulated(images):
    world = World(WIDTH)
    texts = unit_rows(world.directions[np.flatnonzero(world.directions.any(axis=1))[::50][:QUERIES]])
    return (world.block(number).vectors for number in range(images // BLOCK)), texts


def real(folder):
    def read(name):
        return np.load(folder / f"{name}.npz")["vectors"]

    parts = [join_reference(read(f"{part}-siglip"), read(f"{part}-vectors")) for part in ("collection", "uploads")]
    return np.array_split(np.vstack(parts), 5), name_rows(read("names-siglip"))[7::69][:QUERIES]


def load(service, blocks):
    """Store the vectors as the describe step does, and let the real steps index them. An image's key is its id."""
    indexing = 0.0
    with service.engine.begin() as db:
        feature_sets.create(db, "vectors", "vectors", "active")
        set_id = feature_sets.active(db).id
        feature_sets.fix(db, set_id, "width", WIDTH)
        run(db, "alter table tagrel.images disable trigger follow_insert")
    first = 1
    for block in blocks:
        ids = list(range(first, first + len(block)))
        with service.engine.begin() as db:
            run(db, "insert into tagrel.images (key) select unnest(:ids)", ids=ids)
            run(db, "insert into tagrel.descriptions select unnest(:ids)", ids=ids)
            vectors.write(db, set_id, dict(zip(ids, block, strict=True)))
        started = time.perf_counter()
        service.settle()
        indexing += time.perf_counter() - started
        first += len(block)
    with autocommit(service.engine) as db:
        db.exec_driver_sql("vacuum (analyze, process_toast false)")
    return indexing


def scan(db, stored, directions):
    """The true best of each direction, and the seconds that one takes when every vector is read, as in release 0.1."""
    started, extra = time.perf_counter(), 0.0
    ids, products = vectors.shuffled(db, stored.id)[0], []
    for start in range(0, len(ids), CHUNK):
        matrix = vectors.read(db, stored, ids[start : start + CHUNK])[1]
        lengths = np.sqrt(np.einsum("ij,ij->i", matrix, matrix))
        paused = time.perf_counter()
        products.append(matrix @ directions.T / lengths[:, None])
        extra += time.perf_counter() - paused
    seconds = time.perf_counter() - started - extra
    return [ids[np.argsort(-own)[: BEST + 1]].tolist() for own in np.vstack(products).T], seconds


def timed(db, asked, truths):
    """The median milliseconds of the quickest of three askings, and the recall."""
    times, recalls = [], []
    for sql, truth in zip(asked, truths, strict=True):
        seconds = []
        for _ in range(3):
            started = time.perf_counter()
            found = db.exec_driver_sql(sql).scalars().all()
            seconds.append(time.perf_counter() - started)
            if seconds[0] > 0.5:
                break
        times.append(min(seconds))
        recalls.append(len(set(map(int, found)) & set(truth)) / BEST)
    return {"ms": round(1000 * float(np.median(times)), 2), "recall": round(float(np.mean(recalls)), 3)}


def bare(db, set_id, directions, truths, left_out):
    """pgvector's own query on the same index, at the narrowest search that reaches a recall of 0.95."""
    rows = f"select image_id from tagrel.graph where feature_set_id = {set_id}"
    key = call(db, "_graph_key", set_id)
    asked = [
        f"{rows} and image_id <> {image} order by {key} <#> '{own.tolist()}' limit {BEST}"
        for own, image in zip(directions, left_out, strict=True)
    ]
    for breadth in BREADTHS:
        run(db, f"set hnsw.ef_search = {breadth}")
        if (figures := timed(db, asked, truths))["recall"] >= 0.95:
            break
    run(db, "reset hnsw.ef_search")
    return figures | {"ef_search": breadth}


def measure(service, texts):
    with autocommit(service.engine) as db:
        stored, count = feature_sets.active(db), value(db, "select count(*) from tagrel.images")
        examples, pictures = vectors.read(db, stored, np.linspace(1, count, QUERIES).astype(int))
        truths, seconds = scan(db, stored, np.vstack([unit_rows(pictures), texts]))
        yield "images", count
        yield "scan_ms", round(1000 * seconds)
        truths = {
            "likeness": [
                [each for each in own if each != image][:BEST] for image, own in zip(examples, truths, strict=False)
            ],
            "text": [own[:BEST] for own in truths[QUERIES:]],
        }
        run(db, "delete from tagrel.phrases; update tagrel.feature_sets set name = 'simulated'")
        for number, own in enumerate(texts.tolist()):
            sql = "insert into tagrel.phrases (feature_set_id, phrase, direction) values (:id, :phrase, :own)"
            run(db, sql, id=stored.id, phrase=str(number), own=own)
        for kind, function, names, directions, left_out in (
            ("likeness", "similar_images", examples, unit_rows(pictures), examples),
            ("text", "search_text", range(len(texts)), texts, [0] * len(texts)),
        ):
            ours = timed(db, [f"select * from tagrel.{function}('{name}', {BEST})" for name in names], truths[kind])
            yield kind, ours | {"times_faster_than_the_scan": round(1000 * seconds / ours["ms"], 1)}
            if call(db, "_has_graph", stored.id):
                theirs = bare(db, stored.id, directions, truths[kind], left_out)
                yield f"{kind}_bare", theirs | {"ours_over_bare": round(ours["ms"] / theirs["ms"], 2)}
        kept = "array(select n::text from generate_series(500, :count, 1000) n)"
        started = time.perf_counter()
        found = column(db, f"select * from tagrel.similar_images('1', {BEST}, {kept})", count=count)
        yield "among_one_in_a_thousand", {"ms": round(1000 * (time.perf_counter() - started)), "rows": len(found)}
        sizes = """
            select relname, pg_total_relation_size(oid) / :count from pg_class
            where relnamespace = 'tagrel'::regnamespace and relname ~ '^(vectors|graph)$'
        """
        yield "bytes_for_each_image", dict(service.sql(sizes, count=count))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=12_000, help=f"a multiple of {BLOCK:,}")
    parser.add_argument("--real", type=Path)
    parser.add_argument("--home", type=Path)
    arguments = parser.parse_args()
    blocks, texts = real(arguments.real) if arguments.real else simulated(arguments.images)
    with tempfile.TemporaryDirectory() as scratch:
        service = Service((arguments.home or Path(scratch)).resolve())
        with nullcontext() if arguments.home else service:
            upgrade(reach_server(service.settings), service.settings)
            if not service.sql("select from tagrel.images limit 1"):
                print(f"indexing_seconds: {load(service, blocks):.0f}")
            for name, figures in measure(service, texts):
                print(f"{name}: {json.dumps(figures)}", flush=True)


if __name__ == "__main__":
    main()

"""What everyday reads cost as a collection grows, on simulated rows that are loaded directly, without any worker.

python -m benchmarks.reading [SIZE...] [--homes FOLDER]

There are 2,000 long-tailed tags. The newest 12,000 images have 24 scores each. The older ones have scores only for the
twenty tags that are asked about, as many as in a full collection. A million images take about a minute to load, and
are kept under --homes. Times are of the processor, in the database and the server together, so other work on the
machine hardly counts. `benchmarks.scale` times the same reads on what real workers have stored.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks import served
from benchmarks.runs import print_table
from benchmarks.simulated import TAGS, tag_name
from tagrel_index.store.database.connection import autocommit, column
from tagrel_index.store.jobs import status
from tagrel_index.store.results import relevance
from tagrel_index.store.search import searches
from tests.service import Service, subjects

NEWEST = 12_000
ASKED = [number + more for number in (30, 60, 100, 150, 220, 300, 420, 600, 850, 1200) for more in (0, 1)]
# A third of the stored pairs are true, and owners wrote over half of those. A few more that they wrote are doubted.
LOAD = """
    set local session_replication_role = replica;  -- no triggers, and so no jobs
    select setseed(0);
    delete from tagrel.images; delete from tagrel.user_tags; delete from tagrel.scores; delete from tagrel.selections;
    insert into tagrel.images (id, key) overriding system value
        select id, lpad(id::text, 8, '0') from generate_series(1, :images) id;
    delete from tagrel.tallies;
    insert into tagrel.tallies (feature_set_id, change)
        select unnest(array[null, id]), :images from tagrel.feature_sets;
    insert into tagrel.tags (name, spelling) select name, name from unnest(:names) name;
    insert into tagrel.tag_surveys (tag_id, terms, wanted, examples)
        select id, array[name], true, 50 from tagrel.tags where name = any (:names);
    insert into tagrel.models overriding system value
        select (jsonb_populate_record(m, jsonb_build_object('id', 1000 + t.id, 'tag_id', t.id))).*
        from tagrel.models m, tagrel.tags t where m.id = (select min(id) from tagrel.models) and t.name = any (:names);
    insert into tagrel.entries (release_id, tag_id, model_id, state, floor)
        select (select max(id) from tagrel.releases), tag_id, id, 'active', 0.1 from tagrel.models where id > 1000;
    create temp table pairs on commit drop as
        select image_id, entry_id, tag_id, name, kind < 0.18 as vouched, kind > 0.99 as doubted, case
            when kind < 0.18 then 1 - random() ^ 3 / 2 when kind < 0.33 then 0.4 + 0.6 * random() ^ 2
            when kind > 0.99 then random() / 4 else 0.1 + 0.3 * random() ^ 2 end as probability
        from unnest(:names, :shares, :spans) t (name, share, span) join tagrel._active_models using (name), lateral (
            select image_id, random() as kind from (
                select distinct :images - floor(random() * span)::bigint as image_id
                from generate_series(1, (share * span)::integer)) drawn) own;
    insert into tagrel.scores (image_id, entry_id, score, probability, likely, vouched, doubted)
        select image_id, entry_id, probability, probability, probability >= 0.4, vouched, doubted from pairs order by 1;
    insert into tagrel.selections
        select image_id, array_agg(tag_id order by probability desc) from pairs
        where probability >= 0.4 and image_id > :images - :newest group by 1;
    insert into tagrel.user_tags select lpad(image_id::text, 8, '0'), name from pairs where vouched or doubted
"""


def sized(small, images):
    """A copy of the small service's database, filled to this size."""
    name = f"images_{images}"
    service = Service(small.home, database_url=small.engine.url.set(database=name).render_as_string())
    if small.sql("select from pg_database where datname = :name", name=name) and tag_name(0) in service.versions():
        return service
    service.engine.dispose()
    service, popularity = small.copy(name), 1 / (np.arange(TAGS) + 20)
    service.sql(
        LOAD,
        images=images,
        newest=NEWEST,
        names=[tag_name(number) for number in range(TAGS)],
        shares=(24 * popularity / popularity.sum()).tolist(),
        spans=[images if number in ASKED else min(images, NEWEST) for number in range(TAGS)],
    )
    with autocommit(service.engine) as db:
        db.exec_driver_sql("vacuum analyze")
    return service


def milliseconds(service, read):
    """The mean over the pairs of tags, on the second round. The read has the engine's only connection to itself."""
    service.engine.dispose()
    backend = psutil.Process(service.value("select pg_backend_pid()"))

    def spent():
        return time.process_time() + sum(backend.cpu_times()[:2])

    for rounds in (1, 3):
        before = spent()
        for number in ASKED[::2] * rounds:
            read(number)
    return 1000 * (spent() - before) / (rounds * len(ASKED[::2]))


def reads(service):
    client, newest = service.client(), service.value("select max(id) from tagrel.images")
    best = "select * from tagrel.relevance where tag = :tag order by probability desc limit 50"

    def in_sql(read):
        def connected(number):
            with autocommit(service.engine) as db:
                read(db, number)

        return connected

    def page(address, after_a_write):
        def get(number):
            if after_a_write:
                service.sql("select pg_current_xact_id()")
            client.get(address.format(tag_name(number))).raise_for_status()

        return get

    return {
        "the best 50 for a tag": in_sql(lambda db, n: searches.find(db, searches.Query([tag_name(n)]), 50)),
        "two unrelated tags": in_sql(
            lambda db, n: searches.find(db, searches.Query([tag_name(n), tag_name(n + 1)]), 50)
        ),
        "the best 50 from the `relevance` view": in_sql(lambda db, n: column(db, best, tag=tag_name(n))),
        "one image's tags": in_sql(lambda db, n: relevance.of_image(db, f"{newest - n:08}")),
        "the status": in_sql(lambda db, _: status.read(db, service.settings)),
        "the page of a search for a tag, after a write": page("/?tag={}", after_a_write=True),
        "the front page, after a write": page("/", after_a_write=True),
        "the front page again": page("/", after_a_write=False),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sizes", nargs="*", type=int, default=[NEWEST, 1_000_000])
    parser.add_argument("--homes", type=Path, default=served.HOMES)
    asked = parser.parse_args()
    with served.running(asked.homes / "reading") as small:
        small.run("db", "start")
        if not small.versions():
            small.add_vectors(subjects())
            small.settle()
        services = [sized(small, images) for images in asked.sizes]
        times = [{name: milliseconds(each, read) for name, read in reads(each).items()} for each in services]
        rows = [
            (name, *(f"{own[name]:.1f}" for own in times), f"{times[-1][name] / times[0][name]:.1f}")
            for name in times[0]
        ]
        print_table("Milliseconds", ["read", *(f"{images:,}" for images in asked.sizes), "last over first"], rows)


if __name__ == "__main__":
    main()

"""A correction goes in a short release, beside a long one, and writes no more than it changes."""

import numpy as np
import pytest

from tagrel_index.store.database.connection import autocommit
from tagrel_index.store.jobs import job_queue, workers
from tests.pipeline.test_releases import is_fresh
from tests.service import subject_vector

CORRECTION = "insert into tagrel.judgments select 'dog/' || n, 'dog', n > 4 from generate_series(1, 8) n"
OPEN = "select is_short, state from tagrel.releases where state <> 'done' order by id"


def begin_long_release(service, change, state="scoring"):
    service.narrow_ranges()
    service.sql("select tagrel.retrain()")
    if change:
        service.configure(**change)
    service.until(f"exists (select from tagrel.release_status where state = '{state}' and ranges_done = 1)")
    assert service.sql(OPEN) == [(False, state)]


@pytest.mark.parametrize(
    ("change", "state"), [({}, "scoring"), ({"selector": "top-k", "top_k": 2}, "scoring"), ({}, "annotating")]
)
def test_a_correction_overtakes_a_long_release(learned, change, state):
    learned.limit_short_releases(1)
    begin_long_release(learned, change, state)
    others = learned.versions()["cat"]
    learned.sql(CORRECTION)
    learned.until("(select version from tagrel.tag_status where tag = 'dog') = 3")
    learned.until("not exists (select from tagrel.releases where is_short and state <> 'done')")
    assert learned.sql("select state, ranges_done from tagrel.release_status where state <> 'done'") == [(state, 1)]
    assert learned.versions()["cat"] == others
    assert learned.stale_scores() == []
    learned.settle()
    assert (learned.versions()["dog"], learned.versions()["cat"]) == (3, 2)
    assert is_fresh(learned)


def test_a_corrected_field_leaves_a_long_release_as_a_whole(shop):
    shop.limit_short_releases(shop.value("select count(*) from tagrel._active_models where field = 'colour'"))
    begin_long_release(shop, {})
    shop.sql("insert into tagrel.judgments values ('red/hat/14', 'colour:green', true)")
    shop.until("exists (select from tagrel.releases where is_short and state = 'scoring')")
    staged = "select count(distinct release_id) from tagrel.entries where field = 'colour' and state = 'staged'"
    assert shop.value(staged) == 1
    shop.settle()
    assert is_fresh(shop)


def test_a_release_writes_and_reports_only_the_images_that_it_changes(learned):
    rng = np.random.default_rng(0)
    mixes = {f"mix/{n}": subject_vector("dog", rng) * n / 30 + subject_vector("cat", rng) for n in range(30)}
    learned.add_vectors({key: (vector, []) for key, vector in mixes.items()})
    learned.settle()
    rows = "select image_id, (xmin::text, tag_ids) from tagrel.selections"
    tags = "select image_id, tag_ids from tagrel.selections"
    learned.sql(CORRECTION)
    learned.until("exists (select from tagrel.releases where state = 'scoring')")
    rows_before, tags_before = dict(learned.sql(rows)), dict(learned.sql(tags))
    shown = "select image_key from tagrel.image_tags where tag = 'dog' and (shown or doubted)"
    shown_before = set(learned.column(shown))
    learned.until("exists (select from tagrel.release_status where state = 'annotating' and ranges_done = ranges)")
    written = {image for image, _ in dict(learned.sql(rows)).items() ^ rows_before.items()}
    assert written == {image for image, own in learned.sql(tags) if own != tags_before.get(image)} | (
        tags_before.keys() - dict(learned.sql(tags)).keys()
    )
    noted = set(learned.column("select image_key from tagrel.unreported"))
    assert shown_before ^ set(learned.column(shown)) <= noted
    assert 0 < len(noted) < len(shown_before) / 2
    learned.settle()
    assert is_fresh(learned)


def test_a_worker_first_takes_the_ranges_that_its_home_holds(learned):
    learned.narrow_ranges()
    learned.sql("select tagrel.retrain('dog')")
    learned.until("exists (select from tagrel.ranges)")
    learned.sql("delete from tagrel.jobs where kind <> 'rescore'")
    learned.sql("update tagrel.ranges set first_image = id << 20, last_image = id << 20")
    learned.sql("""
        create or replace function tagrel._holder(range bigint, homes text[] default tagrel._homes()) returns text
        language sql return case when range >> 10 = (select max(id) from tagrel.ranges) then 'far' else 'near' end
    """)
    with autocommit(learned.engine) as db:
        for name in ("near", "far"):
            workers.heartbeat(db, name, "bulk", 600)
    learned.sql("update tagrel.workers set home = name")
    ranges = learned.column("select id from tagrel.ranges order by id")
    assert [job_queue.claim(learned.engine, "far").subjects for _ in range(2)] == [ranges[-1:], ranges[:1]]

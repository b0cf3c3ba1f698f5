"""Everyday work reads a few rows through indexes, however large the tables are."""

import pytest
from sqlalchemy import text

from tagrel_index.pipeline.steps.survey import step
from tagrel_index.store.database.connection import autocommit
from tagrel_index.store.results import relevance, scores
from tagrel_index.store.review import review_queues
from tagrel_index.store.search import searches
from tests.service import eventually

IMAGES = 8000
LARGE = ["images", "user_tags", "clicks", "scores", "selections", "evidence"]


@pytest.fixture(scope="module")
def large(new_service, _learned_template):
    with new_service(template=_learned_template) as service:
        service.sql(
            """
            select setseed(0);
            insert into tagrel.images (key) select 'more/' || n from generate_series(1, :count) n;
            create temp view more as select * from tagrel.images where key like 'more/%';
            insert into tagrel.user_tags select key, 'dog' from more;
            insert into tagrel.clicks select key, 'dog ' || id from more;
            insert into tagrel.scores select id, entry_id, 0, p, p >= 0.4, tag = 'dog'
                from (select id, entry_id, tag, random() as p from more, tagrel._active_models) pairs;
            insert into tagrel.selections select id, array(select tag_id from tagrel._active_models) from more;
            insert into tagrel.evidence select tag_id, 'owner', id, 1 from more, tagrel._active_models;
            truncate tagrel.jobs, tagrel.unsurveyed_images
            """,
            count=IMAGES,
        )
        eventually(lambda: vacuum(service), pause=0.2)
        yield service


def vacuum(service):
    """True once every page is marked visible, which index-only scans need.

    The tests' server commits without waiting for the disk, and VACUUM marks no page whose commit may be unwritten.
    """
    with autocommit(service.engine) as db:
        db.exec_driver_sql("vacuum analyze")
    marked = "select bool_and(relallvisible = relpages) from pg_class where relname = any (:large)"
    return service.value(marked, large=LARGE)


def rows_read(service, work):
    """From the large tables themselves: an index-only scan reads none."""
    service.engine.dispose()  # a new connection counts from zero
    with service.engine.connect() as db:
        work(db)
        read = "select relname, seq_tup_read + idx_tup_fetch from pg_stat_xact_user_tables where relname = any (:large)"
        return dict(db.execute(text(read), {"large": LARGE}).all())


def survey_one_tag(db):
    db.execute(text("insert into tagrel.user_tags values ('cat/25', 'kitten')"))
    step.gather(db)


@pytest.mark.parametrize(
    "work",
    [
        pytest.param(lambda db: searches.find(db, searches.Query(["dog"]), 50), id="the best for a tag"),
        pytest.param(lambda db: searches.find(db, searches.Query(["dog", "cat"]), 50), id="two tags"),
        pytest.param(lambda db: searches.find(db, searches.Query(["dog"], ["cat"]), 20), id="an exclusion"),
        pytest.param(lambda db: relevance.of_image(db, "dog/0"), id="one image's tags"),
        pytest.param(
            lambda db: scores.spoken_pairs(db, [1, 2], [1, 2, 3]), id="the pairs that an upload's owner wrote"
        ),
        pytest.param(lambda db: review_queues.queue(db, "uncertain", "cat", 20), id="a review queue"),
        pytest.param(survey_one_tag, id="the survey of one edit"),
    ],
)
def test_few_rows_are_read(large, work):
    read = rows_read(large, work)
    assert 0 < max(read.values()) < IMAGES / 8, read


@pytest.mark.parametrize("view", ["image_tags", "annotations", "field_values", "suspect_tags"])
def test_joining_a_few_rows_to_a_view_is_a_look_up(large, view):
    large.sql(
        "create table if not exists mine as select 'more/' || n as key from generate_series(1, 20) n; analyze mine"
    )
    joined = text(f"select * from mine join tagrel.{view} on image_key = key")
    assert 0 < max(rows_read(large, lambda db: db.execute(joined)).values()) < IMAGES / 8


def test_many_judgments_on_one_image_cost_in_proportion(shop):
    def work(more):
        shop.sql(
            """
            insert into tagrel.judgments
            select 'red/hat/0', case when n % 2 = 0 then 'colour:' else 'word ' end || n, n % 3 > 0
            from generate_series(1, :count) n
            """,
            count=more,
        )
        shop.sql("select tagrel.add_field('colour'); analyze")
        shop.until("not exists (select from tagrel.jobs where kind = 'survey')")
        read = "select * from tagrel.annotations where image_key = 'red/hat/0'"
        [explained] = shop.value(f"explain (analyze, buffers, timing off, format json) {read}")
        assert explained["Plan"]["Temp Written Blocks"] == 0
        return explained["Plan"]["Shared Hit Blocks"]

    few, many = work(200), work(1600)
    assert many < 20 * few


def test_a_few_rows_of_the_view_do_not_read_every_owner_tag(large):
    best = text("select * from tagrel.relevance where tag = 'cat' order by probability desc limit 50")
    assert 0 < rows_read(large, lambda db: db.execute(best))["user_tags"] < IMAGES / 8


def test_one_tag_of_the_view_does_not_ask_for_the_answers_of_every_judged_image(large):
    judge = """
        insert into tagrel.tags (name, spelling) select 'word ' || n, 'word ' || n from generate_series(0, 39) n;
        insert into tagrel.judgments select key, 'word ' || id % 40, true from tagrel.images where id % 4 = 0;
        analyze tagrel.judgments, tagrel.tags
    """
    read = text("select seq_tup_read + idx_tup_fetch from pg_stat_xact_user_tables where relname = 'user_tags'")
    with large.engine.connect() as db:  # it is rolled back
        db.execute(text(judge))
        before = db.scalar(read)
        assert db.execute(text("select * from tagrel.relevance where tag = 'word 8'")).rowcount > 150
        assert db.scalar(read) - before < IMAGES / 8


def test_a_page_that_stays_short_does_not_read_the_owner_tags_that_are_scored(large):
    unscored = text("""
        set local enable_seqscan = off; set local enable_bitmapscan = off;  -- as in a search
        select tagrel._unscored(name, entry_id) from tagrel._active_models where name = 'dog'
    """)
    assert max(rows_read(large, lambda db: db.execute(unscored)).values()) < IMAGES / 8


@pytest.mark.parametrize("read", ["table tagrel.annotations", "select * from tagrel.relevance where tag = 'cat'"])
def test_a_server_with_default_settings_does_not_spend_seconds_compiling(large, read):
    [explained] = large.value(f"set local random_page_cost = 4; explain (format json) {read}")
    assert explained["Plan"]["Total Cost"] < large.value("select current_setting('jit_optimize_above_cost')::float8")


def test_a_first_click_log_is_not_compared_with_itself(learned):
    with autocommit(learned.engine) as db:
        db.exec_driver_sql("vacuum analyze")  # the planner now knows the table of queries to be empty
    learned.sql("insert into tagrel.clicks select 'dog/' || n % 30, 'dog ' || n from generate_series(1, 6000) n")
    learned.engine.dispose()
    with learned.engine.connect() as db:
        step.gather(db)
        assert db.scalar(text("select seq_tup_read from pg_stat_xact_user_tables where relname = 'queries'")) < 60_000


def test_the_suspects_are_found_without_pairing_every_image_with_every_model(learned):
    def most_rows(node):
        return max([node["Actual Rows"] * node["Actual Loops"], *map(most_rows, node.get("Plans", []))])

    images, models = 2000, 200
    learned.sql(
        """
        insert into tagrel.images (key) select 'more/' || n from generate_series(1, :images) n;
        insert into tagrel.tags (name, spelling) select 'tag ' || n, 'tag ' || n from generate_series(1, :models) n;
        insert into tagrel.models overriding system value
            select (jsonb_populate_record(m, jsonb_build_object('id', 1000 + t.id, 'tag_id', t.id))).*
            from tagrel.models m, tagrel.tags t
            where m.id = (select model_id from tagrel._active_models where name = 'dog') and t.name ^@ 'tag ';
        insert into tagrel.entries (release_id, tag_id, model_id, state, floor)
            select (select max(id) from tagrel.releases), tag_id, id, 'active', 0.1 from tagrel.models where id > 1000;
        create temp view pairs as
            select * from tagrel.images, tagrel._active_models where key ^@ 'more/' and (id + entry_id) % 50 = 0;
        insert into tagrel.scores select id, entry_id, 0, 1e-6, false, false, true from pairs;
        insert into tagrel.user_tags select key, tag from pairs;
        analyze
        """,
        images=images,
        models=models,
    )
    [explained] = learned.value("explain (analyze, timing off, format json) table tagrel.suspect_tags")
    assert images < explained["Plan"]["Actual Rows"] <= most_rows(explained["Plan"]) < images * models / 10

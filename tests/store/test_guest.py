"""An attached application works as it did without tagrel, and tagrel keeps up with whatever it does."""

import time
from contextlib import closing, contextmanager

import psycopg2
import pytest
from sqlalchemy.exc import DBAPIError

from tagrel_index.store.attach import attachments
from tagrel_index.store.database.connection import autocommit
from tests.service import eventually
from tests.store import writers

both_modes = pytest.mark.parametrize("mode", ["immediate", "light"])
PHOTOS = "create table photos (id integer primary key, path text, tags text[])"
ROWS = "insert into photos select n, '/' || n || '.jpg', '{dog}' from generate_series(1, 20) n"
PARTITIONED = """
    create table photos (id integer, path text, tags text[], year integer default 1) partition by list (year);
    create table photos_1 partition of photos for values in (1);
    create table photos_2 partition of photos for values in (2)
"""


@pytest.fixture
def app(service):
    """The pictures do not exist, and what becomes of an image after it is queued is tested elsewhere."""
    service.sql(
        """
        create function skipped() returns trigger language plpgsql as 'begin return null; end';
        create trigger skipped before insert on tagrel.jobs for each row
            when (new.kind in ('describe', 'survey', 'report')) execute function skipped()
        """
    )
    return service


def attach(service, mode, table=PHOTOS, **arguments):
    """Twenty rows, of which each has a judgment and a click."""
    service.sql(f"{table}; {ROWS}")
    attach_again(service, mode=mode, **arguments)
    service.settle()
    service.sql(
        """
        insert into tagrel.judgments select key, 'sea', true from tagrel.images;
        insert into tagrel.clicks select key, 'beach' from tagrel.images
        """
    )


def attach_again(service, **arguments):
    columns = {"table": "photos", "key_column": "id", "uri_column": "path", "tags_column": "tags"}
    with service.engine.begin() as db:
        return attachments.attach(db, columns | arguments)


def look(service):
    """What a dispatcher and its workers do within a few seconds."""
    with autocommit(service.engine) as db:
        attachments.watch(db)
    service.settle()


def keys(service, table="images", column="key"):
    return sorted(map(int, service.column(f"select distinct {column} from tagrel.{table}")))


def in_results(service):
    """The keys that each way of reading the results gives, which must all agree."""
    [found] = {
        tuple(keys(service, results, "image_key")) for results in ("annotations", "relevance", "search('{sea}')")
    }
    return list(found)


def problems(service):
    return service.column("select cause from tagrel.blockers where reason = 'attachment'")


@contextmanager
def session(service, *statements):
    with closing(psycopg2.connect(service.environment["TAGREL_DATABASE_URL"])) as connection:
        connection.autocommit = True
        cursor = connection.cursor()
        for statement in statements:
            cursor.execute(statement)
        yield cursor


@pytest.mark.parametrize(
    ("mode", "isolations"),
    [
        ("light", [*writers.ISOLATIONS, "serializable", "serializable"]),
        ("immediate", [*writers.ISOLATIONS, "repeatable read"]),  # two serializable ones can meet in tagrel's tables
    ],
)
@pytest.mark.parametrize(("rounds", "transactions"), [(3, 12), pytest.param(8, 120, marks=pytest.mark.slow)])
def test_random_writers_see_no_error_and_both_sides_end_equal(app, mode, isolations, rounds, transactions):
    writers.create_tables(app, len(isolations), mode)
    app.settle()
    for seed in range(rounds):
        judged = writers.judge_every_image(app)
        assert writers.run_round(app, isolations, transactions, seed, two_phase=True) == {}
        theirs, ours = writers.both_sides(app, mode)
        assert theirs == ours != []
        assert writers.rows_that_lost_their_judgment(app, judged) == []
        assert app.sql("table tagrel.noted_rows") == app.sql("table tagrel.failures") == []


def test_every_table_can_be_published(learned):
    nameless = """
        select relname from pg_class c where relnamespace = 'tagrel'::regnamespace and relkind = 'r'
        and relreplident <> 'f' and not exists (select from pg_index where indrelid = c.oid and indisprimary)
    """
    assert learned.column(nameless) == []
    learned.sql("create publication everything for all tables")
    learned.sql(f"{PHOTOS}; {ROWS}; select tagrel.attach('photos', 'id', 'path'); truncate photos")
    learned.sql("insert into tagrel.clicks values ('dog/1', 'dog'); delete from tagrel.images where key = 'dog/1'")
    learned.settle()
    assert learned.sql("table tagrel.failures") == []


def test_two_phase_commit_works_on_tagrels_own_tables(service):
    with session(service, "begin", "select tagrel.add_image('a', tags => '{dog}')", "prepare transaction 'a'") as db:
        db.execute("commit prepared 'a'")
    assert service.column("select key from tagrel.images") == ["a"]


@both_modes
@pytest.mark.parametrize("isolation", writers.ISOLATIONS[1:])
def test_a_row_deleted_under_an_old_snapshot_leaves_the_results_at_once(app, mode, isolation):
    attach(app, mode)
    with session(app, f"begin isolation level {isolation}", "table photos") as db:
        app.sql("update tagrel.images set owner = 'ann'; insert into tagrel.clicks values ('1', 'sea')")
        db.execute("delete from photos where id < 20; commit")
    assert in_results(app) == [20]
    app.settle()
    assert keys(app) == [20]


@both_modes
@pytest.mark.parametrize("limit", ["lock_timeout = 20", "statement_timeout = 400"])
def test_a_row_whose_image_is_locked_leaves_the_results_at_once(app, mode, limit):
    attach(app, mode)
    with session(app, "begin", "select from tagrel.images where key = '1' for update"):
        with session(app, f"set {limit}", "delete from photos where id < 3"):
            assert in_results(app) == list(range(3, 21))
        app.settle()
        assert keys(app) == [1, *range(3, 21)]
    eventually(lambda: not app.step() and keys(app) == list(range(3, 21)))


@both_modes
def test_a_truncated_table_leaves_the_results_at_once(app, mode):
    attach(app, mode)
    app.sql("truncate photos")
    assert in_results(app) == []
    app.settle()
    assert keys(app) == []


@both_modes
def test_a_row_that_moves_between_partitions_keeps_its_evidence(app, mode):
    attach(app, mode, PARTITIONED)
    app.sql("update photos set year = 2 where id = 1")
    assert 1 in in_results(app)
    app.sql("update photos set year = 2, id = 99 where id = 2")
    app.settle()
    assert keys(app, "judgments", "image_key") == keys(app, "clicks", "image_key") == [1, *range(3, 21), 99]


@both_modes
def test_partitions_that_are_truncated_dropped_or_added_are_followed(app, mode):
    attach(app, mode, PARTITIONED)
    for change, left in (
        ("update photos set year = 2 where id > 10; truncate photos_1", range(11, 21)),
        ("drop table photos_2", []),
        (
            "create table more (like photos); insert into more values (7, '/7.jpg', null, 3);"
            "alter table photos attach partition more for values in (3)",
            [7],
        ),
    ):
        app.sql(change)
        look(app)
        assert keys(app) == list(left)


@both_modes
def test_a_logical_subscribers_writes_are_followed(app, new_service, mode):
    attach(app, mode)
    with new_service(template="template0") as publisher:
        publisher.sql(f"{PHOTOS}; {ROWS}; create publication photos for table photos")
        publisher.sql(
            "select pg_create_logical_replication_slot(:slot, 'pgoutput')", slot=publisher.engine.url.database
        )
        source = f"host={publisher.engine.url.query['host']} user=tagrel dbname={publisher.engine.url.database}"
        options = f"create_slot = false, slot_name = {publisher.engine.url.database}, copy_data = false"
        with session(app, f"create subscription s connection '{source}' publication photos with ({options})") as db:
            try:
                publisher.sql("delete from photos where id > 1; insert into photos values (30, '/30.jpg')")
                eventually(lambda: app.value("select count(*) from photos") == 2)
            finally:
                db.execute("drop subscription s")
    assert in_results(app) == [1]
    app.settle()
    assert keys(app) == [1, 30]


def test_a_comparison_finds_what_a_disabled_trigger_missed(app):
    attach(app, "light")
    app.sql("alter table photos disable trigger tagrel_follow")
    assert "its trigger disabled" in problems(app)[0]
    app.sql(
        """
        delete from photos where id > 2; update photos set tags = '{cat}' where id = 1;
        insert into photos select generate_series(21, 2500); alter table photos enable trigger tagrel_follow
        """
    )
    look(app)
    assert len(keys(app)) == 20
    app.sql("update tagrel.comparisons set begun_at = now() - interval '7 h', finished_at = now() - interval '7 h'")
    look(app)
    assert keys(app) == [1, 2, *range(21, 2501)]
    assert app.sql("select image_key, tag from tagrel.user_tags order by 1") == [("1", "cat"), ("2", "dog")]
    assert app.sql("select differences, pending, comparing from tagrel.attachment_status") == [(2499, 0, False)]


@both_modes
@pytest.mark.parametrize("ending", ["drop table old", "truncate old"])
def test_a_table_that_is_rebuilt_by_copy_and_rename_is_followed(app, mode, ending):
    attach(app, mode)
    app.sql(
        f"""
        create table new as select tags, path, id::bigint from photos where id > 1;
        alter table photos rename to old; alter table new rename to photos; {ending}
        """
    )
    look(app)
    app.sql("insert into photos (id) values (21); delete from photos where id = 2")
    app.settle()
    assert (keys(app), in_results(app), problems(app)) == (list(range(3, 22)), list(range(3, 21)), [])


@both_modes
def test_a_stranger_that_takes_the_name_is_reported_and_deletes_nothing_until_it_is_attached(app, mode):
    attach(app, mode)
    app.sql(f"drop table photos; {PHOTOS}; insert into photos values (1, '/1.jpg')")
    look(app)
    assert len(in_results(app)) == 20
    assert "Attach it again" in problems(app)[0]
    attach_again(app)
    app.settle()
    assert (keys(app), in_results(app), problems(app)) == ([1], [1], [])


@both_modes
def test_renamed_tables_and_columns_are_followed(app, mode):
    attach(app, mode)
    app.sql("alter table photos rename id to n; alter table photos rename path to at; alter table photos rename to p")
    app.sql("insert into p values (21, '/21.jpg'); delete from p where n < 20")
    assert in_results(app) == [20]
    look(app)
    assert app.sql("select key, uri from tagrel.images order by 1") == [("20", "/20.jpg"), ("21", "/21.jpg")]
    assert problems(app) == app.sql("table tagrel.failures") == []


@both_modes
def test_a_dropped_column_or_table_is_reported_and_loses_nothing(app, mode):
    attach(app, mode)
    app.sql("alter table photos drop tags; insert into photos values (21); delete from photos where id = 1")
    look(app)
    assert (keys(app), keys(app, "user_tags", "image_key")) == (list(range(2, 21)),) * 2
    assert "lost its column tags" in problems(app)[0]
    app.sql("drop table photos")
    look(app)
    assert "is gone" in problems(app)[0]
    app.sql("select tagrel.detach_dropped('public.photos', keep_images => false)")
    assert keys(app) == problems(app) == []


def test_a_table_that_was_displaced_is_not_followed_again_when_its_successor_goes(app):
    attach(app, "light")
    app.sql("alter table photos rename to old; create table photos as table old; delete from old where id > 1")
    look(app)
    app.sql("drop table photos")
    look(app)
    assert (len(keys(app)), "is gone" in problems(app)[0]) == (20, True)


@both_modes
def test_a_new_prefix_renames_the_images(app, mode):
    attach(app, mode)
    for prefix in ("1", ""):  # under which 1 becomes 11, a key that is taken
        attach_again(app, key_prefix=prefix)
        app.settle()
        assert keys(app) == in_results(app) == sorted(int(f"{prefix}{n}") for n in range(1, 21))
    with pytest.raises(DBAPIError, match="have their keys from the column id"):
        attach_again(app, key_column="path")


@both_modes
def test_an_image_that_has_a_rows_key_is_neither_changed_nor_deleted(app, mode):
    app.sql("select tagrel.add_image('1', content => 'mine'), tagrel.add_image('2', '/2.jpg', owner => 'ann')")
    before = app.sql("table tagrel.images order by key")
    attach(app, mode)
    assert "another picture has this key" in app.value("select error from tagrel.failures where image_key = '1'")
    app.sql("delete from photos where id = 1")
    assert 1 in in_results(app)
    app.sql("select tagrel.detach('photos', keep_images => false)")
    app.settle()
    assert app.sql("table tagrel.images order by key") == before


def test_kept_images_are_taken_up_again(app):
    attach(app, "immediate")
    app.sql("select tagrel.detach('photos', keep_images => true); update photos set path = '/new' || path")
    attach_again(app)
    assert app.value("select count(*) from tagrel.images where uri like '/new/%'") == len(in_results(app)) == 20


def test_the_light_backfill_holds_up_no_writer(app):
    app.sql(f"{PHOTOS}; insert into photos select generate_series(1, 1200)")
    with session(app, "begin", "insert into photos values (0)"), pytest.raises(DBAPIError, match="open transaction"):
        attach_again(app, mode="light")
    assert attach_again(app, mode="light") == 1200
    assert keys(app) == []
    with session(app, "set lock_timeout = 1", "begin", "delete from photos where id <= 600") as db:
        app.settle()
        assert len(keys(app)) == 1200
        db.execute("commit")
    app.settle()
    assert keys(app) == list(range(601, 1201))


def test_a_table_under_an_exclusive_lock_is_waited_for(app):
    attach(app, "light")
    app.sql("insert into photos values (21)")
    with session(app, "begin", "lock photos"):
        app.settle()
        app.sql("update tagrel.jobs set queued_at = now() - interval '1 minute'")
        assert "public.photos" in app.value("select cause from tagrel.blockers")
    time.sleep(0.4)
    app.settle()
    assert 21 in keys(app)


@both_modes
def test_a_key_that_is_too_long_is_a_failure(app, mode):
    app.sql("create table photos (id text, path text, tags text[])")
    attach_again(app, mode=mode)
    app.sql("insert into photos select string_agg(md5(n::text), '') from generate_series(1, 400) n")
    app.settle()
    assert "key_is_1_to_2000_bytes" in app.value("select error from tagrel.failures")
    app.sql("delete from photos")
    app.settle()
    assert app.sql("table tagrel.failures") == []

"""A search gives what PostgreSQL alone gives, whatever has become of the workers that help with it."""

import os
import signal

import numpy as np
import pytest

from tagrel_index.pipeline.caches.ranges import Ranges
from tagrel_index.pipeline.caches.searched_ranges import SearchedRanges
from tagrel_index.scoring import nearest
from tagrel_index.scoring.windows import BITS, WINDOWS
from tagrel_index.store.database.connection import autocommit
from tagrel_index.store.inputs import feature_sets, vectors
from tagrel_index.store.jobs import workers
from tagrel_index.store.search import searches
from tagrel_index.store.search.searches import Query
from tests.search.spread import replica_of, searching, store
from tests.servers import Redis
from tests.service import Service, eventually

RNG = np.random.default_rng(0)
IDS = [10 + 15 * (n % 67) + 16 * 1024 * (n // 67) for n in range(800)]  # twelve ranges, too far apart to share a lot
# Simulated: of any length, in ten clusters, and with a large part in common. The windows are noise.
MATRIX = (2 + RNG.normal(size=(10, 61))[np.arange(800) % 10] + RNG.normal(size=(800, 61))) * RNG.uniform(1, 2, (800, 1))
PHRASE = RNG.normal(size=61).tolist()
LIKE = Query(like_image="10")
QUERIES = (
    LIKE,
    Query(phrase_vector=PHRASE, like_vector=MATRIX[5].tolist()),
    Query(phrase_vector=PHRASE, window_weights=RNG.normal(size=BITS).tolist()),
    Query(like_image="25", like_box=[0.1, 0.1, 0.6, 0.6]),
)
NO_SKETCHES = "update tagrel.vectors set sign_size = -sign_size, step = -step, lean = -lean"


@pytest.fixture(scope="module")
def _template(new_service):
    with new_service() as service:
        store(service, IDS, MATRIX, np.frombuffer(RNG.bytes(len(IDS) * WINDOWS.itemsize), WINDOWS))
        service.settle()
        service.sql("create or replace function tagrel._search_patience() returns interval return interval '1 minute'")
        return service.engine.url.database


@pytest.fixture
def large(new_service, _template):
    with new_service(template=_template) as service:
        yield service


def alone(service, query, limit=10):
    """What PostgreSQL finds by itself."""
    with service.engine.connect() as db:  # which rolls back
        db.exec_driver_sql("delete from tagrel.shortlists")
        return searches.find(db, query, limit)


def helped(service, query, limit=10):
    """The sketches are turned upside down meanwhile, so only the workers can be right."""
    with service.engine.connect() as db:
        db.exec_driver_sql(NO_SKETCHES)
        return searches.find(db, query, limit)


def find(service, query, limit=10, replica=None):
    with autocommit(service.engine) as db:
        return searches.find(db, query, limit, replica=replica)


@pytest.fixture
def homes(large, tmp_path):
    """Two homes' search workers, in this process. They answer when a search waits for them."""
    ranges = [Ranges(large.settings.model_copy(update={"home": tmp_path / name})) for name in "ab"]
    for own, name in zip(ranges, "ab", strict=True):
        own.home = name
    held = [SearchedRanges(large.engine, own, threads=2) for own in ranges]

    def beat(db):
        for name in "ab":
            workers.heartbeat(db, name, "search", 600, name)

    def ask(db, *arguments):
        beat(db)
        request = ask_workers(db, *arguments)
        for own in held:
            while own.answer_next():
                pass
        return request

    with autocommit(large.engine) as db:
        beat(db)
    for own in held:
        own.follow()
    ask_workers = searches._ask_workers
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(searches, "_ask_workers", ask)
        yield held


def test_two_homes_share_the_ranges_and_give_the_scores_of_sql(large, homes, tmp_path, monkeypatch):
    first, second = ({path.name for path in (tmp_path / name).rglob("*.range")} for name in "ab")
    assert first
    assert second
    assert len(first | second) == len(first) + len(second) == 11  # the last range is too small for a file
    monkeypatch.setattr(nearest, "_SMALLEST_TASK", 10)
    for query in QUERIES:
        assert find(large, query) == alone(large, query)
    assert all(helped(large, query) == alone(large, query) for query in QUERIES[:2])
    assert large.value("select count(distinct digest) from tagrel.shortlists") == len(QUERIES)

    asked = large.value("select count(*) from tagrel.search_requests")
    pages = find(large, LIKE, 10)
    pages += find(large, LIKE._replace(except_keys=[row.image_key for row in pages]), 10)
    assert pages == alone(large, LIKE, 20)
    assert large.value("select count(*) from tagrel.search_requests") == asked


def test_the_signs_choose_the_right_images_to_score(large, homes, monkeypatch):
    monkeypatch.setattr(nearest, "LEAST_READ", 0)
    monkeypatch.setattr(nearest, "READ_FOR_EACH_WANTED", 0.5)  # a hundred of each home's four hundred
    for query in QUERIES[:2]:
        assert find(large, query, 5) == alone(large, query, 5)


def test_filters_and_files_look_past_the_end_of_a_shortlist(large, homes):
    find(large, LIKE)  # which leaves the shortlists
    ranking = [row.image_key for row in alone(large, LIKE, 800)]
    for among in (ranking[5:40:3], ranking[:3] + ranking[-3:], ranking[300::50]):
        assert [row.image_key for row in find(large, LIKE._replace(among=among), 6)] == among[:6]
    large.sql(
        "update tagrel.images set file_id = :file where key = any (:parts)", file=int(ranking[-1]), parts=ranking[:500]
    )
    assert [row.image_key for row in find(large, LIKE, 3)] == [ranking[0], *ranking[500:502]]


def test_a_shortlist_that_is_out_of_date_changes_no_result(large, homes):
    best, second, *_ = find(large, LIKE)
    store(large, [11], MATRIX[:1])
    large.sql("delete from tagrel.images where id = :id", id=best.image_id)
    with large.engine.begin() as db:
        vectors.write(db, feature_sets.active(db).id, {second.image_id: -MATRIX[0]})
    expected = alone(large, LIKE)
    assert expected[0].image_key == "11"
    with large.engine.connect() as db:  # where nobody can be asked again
        assert searches.find(db, LIKE, 10) == expected
    for own in homes:
        own.follow()
    assert find(large, LIKE) == helped(large, LIKE) == expected


def test_a_file_that_is_damaged_while_it_is_mapped_changes_no_result(large, homes, tmp_path):
    expected = alone(large, LIKE)
    [path] = tmp_path.rglob(f"{expected[0].image_id // 1024}.range")
    good = path.read_bytes()
    with path.open("r+b") as file:
        file.seek(good.index(MATRIX[IDS.index(expected[0].image_id)].astype(np.float32).tobytes()))
        file.write(bytes(200))
    assert find(large, LIKE) == helped(large, LIKE) == expected
    assert path.read_bytes() == good


def test_ranges_that_find_no_room_are_left_to_postgresql(large, homes, tmp_path):
    cramped = Ranges(large.settings.model_copy(update={"home": tmp_path / "cramped", "range_files_gb": 0.0078}))
    cramped.home = "a"
    homes[0] = SearchedRanges(large.engine, cramped, threads=1)
    homes[0].follow()
    assert 0 < sum(path.stat().st_size for path in (tmp_path / "cramped").rglob("*.range")) <= 7.8e6
    for query in QUERIES[::2]:
        assert find(large, query) == alone(large, query)
    assert large.value("select min(cardinality(tagrel._unsearched_ranges(1, digest))) from tagrel.shortlists") == 1


def searched(service):
    """How many ranges the workers searched for a new request."""
    service.sql("delete from tagrel.shortlists")
    with autocommit(service.engine) as db:
        db.exec_driver_sql("call tagrel.prepare_search(like_image => '10')")
    return service.value("select count(distinct stamp) from tagrel.shortlists, unnest(searched) stamp")


def test_a_large_collection_gets_a_search_worker_that_serves_every_front(large):
    expected = alone(large, LIKE)
    keys = [row.image_key for row in expected]
    assert searched(large) == 0
    large.sql("insert into tagrel.tallies (feature_set_id, change) select id, 5000 from tagrel.feature_sets")
    with large.running("worker", env={"TAGREL_WORKERS": "1"}):
        eventually(lambda: searched(large) == 12, 240)
        others = "from pg_stat_activity where datname = current_database() and pid <> pg_backend_pid()"
        large.sql(f"select pg_terminate_backend(pid) {others} and query like 'listen tagrel_%'")
        eventually(lambda: searched(large) == 12, 240)
        large.sql(NO_SKETCHES)
        assert large.column("select image_key from tagrel.similar_images('10', 10)") == keys
        large.sql("delete from tagrel.shortlists")
        hits = large.client().get("/api/v1/search?like=10&limit=10").json()["results"]
        assert [hit["image"] for hit in hits] == keys
        large.sql("delete from tagrel.shortlists")
        assert [row["image"] for row in large.table("search", "--like", "10", "--limit", "10")] == keys


@pytest.mark.slow
def test_a_replica_searches_with_and_without_workers_and_one_may_die(large, tmp_path):
    expected = [alone(large, query) for query in QUERIES]
    with Redis() as broker, replica_of(large) as url, Service(tmp_path, database_url=url) as copy:
        assert copy.value("select pg_is_in_recovery()")
        assert [find(copy, query) for query in QUERIES] == expected
        large.environment["TAGREL_BROKER_URL"] = broker.url
        with searching(large, [tmp_path / "a", tmp_path / "b"]) as (_, second):
            eventually(lambda: large.value("select count(*) from tagrel._searching_homes") == 2, 240)
            eventually(lambda: searched(large) == 12, 240)
            assert [find(large, query, replica=copy.engine) for query in QUERIES] == expected
            assert copy.value("select count(*) from tagrel.shortlists") == 2 * len(QUERIES)

            os.kill(second._children[0].process.pid, signal.SIGKILL)
            large.sql("delete from tagrel.shortlists")
            assert [find(large, query, replica=copy.engine) for query in QUERIES] == expected
            second.stop(grace=0)
            eventually(lambda: searched(large) == 12, 240)

        client = large.client(replica_url=copy.settings.database_url)
        copy.sql("select pg_wal_replay_pause()")
        eventually(lambda: copy.value("select pg_get_wal_replay_pause_state()") == "paused")
        store(large, [11], MATRIX[:1])
        assert client.get("/api/v1/search?like=10").json()["results"][0]["image"] == expected[0][0].image_key
        assert client.get("/api/v1/search?like=11").json()["results"][0]["image"] == "10"
    assert client.get("/api/v1/search?like=10").json()["results"][0]["image"] == "11"

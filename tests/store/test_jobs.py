import pytest

from tagrel_index.store.database.connection import autocommit, run
from tagrel_index.store.jobs import job_queue, workers


@pytest.fixture
def db(service):
    with autocommit(service.engine) as connection:
        for name, lane in (("one", "bulk"), ("two", "bulk")):
            workers.heartbeat(connection, name, lane, 600)
        yield connection


def finish(batch):
    with batch.result():
        pass


def test_duplicates_fold_into_one_job(service, db):
    job_queue.enqueue(db, "score", [1, 2, 1, 1])
    batch = job_queue.claim(service.engine, "one")
    assert batch.subjects == [1, 2]
    finish(batch)
    assert job_queue.claim(service.engine, "one") is None


def test_a_change_during_a_job_gets_a_job_of_its_own_afterwards(service, db):
    job_queue.enqueue(db, "score", [1])
    first = job_queue.claim(service.engine, "one")
    job_queue.enqueue(db, "score", [1])
    assert job_queue.claim(service.engine, "two") is None
    finish(first)
    assert job_queue.claim(service.engine, "two").subjects == [1]


def test_the_last_tags_of_a_training_are_divided_among_the_workers(service, db):
    job_queue.enqueue(db, "train", list(range(1, 41)))
    sizes = []
    while batch := job_queue.claim(service.engine, "one"):
        sizes.append(len(batch.subjects))
        finish(batch)
    assert sizes == [16, 12, 6, 4, 2]


def test_a_job_waits_for_older_work_but_not_for_newer(service, db):
    job_queue.enqueue(db, "describe", [1])
    job_queue.enqueue(db, "survey")
    describing = job_queue.claim(service.engine, "one")
    assert describing.kind == "describe"
    assert job_queue.claim(service.engine, "two") is None
    job_queue.enqueue(db, "describe", [2])
    finish(describing)
    assert job_queue.claim(service.engine, "two").kind == "survey"


def test_the_uploads_lane_takes_the_newest_upload_and_no_bulk_work(service, db):
    workers.heartbeat(db, "reserved", "uploads", 600)
    job_queue.enqueue(db, "describe", range(100))
    assert job_queue.claim(service.engine, "reserved") is None
    job_queue.enqueue(db, "describe", [500, 501], urgent=True)
    assert job_queue.claim(service.engine, "reserved").subjects == [501]


def test_a_late_result_is_refused(service, db):
    job_queue.enqueue(db, "score", [1])
    late = job_queue.claim(service.engine, "one")
    assert workers.reclaim(db) == 0
    workers.heartbeat(db, "one", "bulk", -1)
    assert workers.reclaim(db) == 1
    assert job_queue.claim(service.engine, "two").subjects == [1]
    with pytest.raises(job_queue.LeaseLostError):
        finish(late)


def test_a_worker_frozen_inside_its_transaction_is_cut_off(service, db):
    job_queue.enqueue(db, "score", [1])
    frozen = job_queue.claim(service.engine, "one")

    def write_late():
        with frozen.result() as inside:
            run(inside, "insert into tagrel.counters values ('late', 1)")
            workers.heartbeat(db, "one", "bulk", -1)
            assert any(workers.reclaim(db) for _ in range(1000))

    with pytest.raises(Exception, match=r"terminat|closed"):
        write_late()
    assert service.sql("select * from tagrel.counters where name = 'late'") == []


def test_a_job_that_kills_its_worker_ends_up_alone_and_fails(service, db):
    job_queue.enqueue(db, "describe", range(1, 17))
    while batch := job_queue.claim(service.engine, "one"):
        if 7 in batch.subjects:
            workers.leave(db, "one", crashed=True)
            workers.heartbeat(db, "one", "bulk", 600)
        else:
            finish(batch)
    assert service.sql("select subject, attempts from tagrel.failed_jobs") == [(7, 5)]
    assert service.value("select tagrel.retry_failures()") == 1
    assert job_queue.claim(service.engine, "one").subjects == [7]


def test_a_shutdown_costs_no_attempt(service, db):
    job_queue.enqueue(db, "describe", [1])
    job_queue.claim(service.engine, "one")
    workers.leave(db, "one", crashed=False)
    assert service.sql("select attempts, lease from tagrel.jobs") == [(0, None)]


def test_each_idle_worker_is_woken_once_when_there_is_work(db):
    assert workers.lanes_to_wake(db) == []
    job_queue.enqueue(db, "score", [1])
    assert workers.lanes_to_wake(db) == ["bulk", "bulk"]
    assert workers.lanes_to_wake(db) == []


def test_writers_never_wait_for_each_other_in_the_queue(service):
    service.sql("insert into tagrel.images values ('a')")
    with service.engine.begin() as first, service.engine.begin() as second:
        run(first, "insert into tagrel.user_tags values ('a', 'x')")
        run(second, "set local lock_timeout = '1s'")
        assert run(second, "insert into tagrel.user_tags values ('a', 'y')") == 1

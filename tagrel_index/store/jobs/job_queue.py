"""The job queue as workers see it. The rules are in 10_jobs.sql."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal, NamedTuple

from sqlalchemy import Connection, Engine

from tagrel_index.store.database.connection import autocommit, call, column, lock, rows, run, value

Lane = Literal["uploads", "bulk", "search"]

SOURCE_WAITS = 4
"""How often a job waits in the queue for its source: for 2, 4, 8 and 16 seconds."""


class LeaseLostError(Exception):
    """The batch was cancelled or given to another worker, so its result must be dropped."""


def enqueue(db: Connection, kind: str, subjects: Collection[int] = (0,), urgent: bool = False) -> None:
    run(
        db,
        "select tagrel._enqueue(:kind, cast(:subjects as bigint[]), :urgent)",
        kind=kind,
        subjects=list(subjects),
        urgent=urgent,
    )


def put_last(db: Connection, kinds: Collection[str]) -> None:
    """Queue the bulk jobs of these kinds anew, so that they wait for the jobs that this transaction has added."""
    sql = """
        with taken as (
            delete from tagrel.jobs where id = any (array(
                select id from tagrel.jobs where kind = any (:kinds) and not urgent and lease is null and attempts = 0
                for update skip locked))
            returning *)
        insert into tagrel.jobs (kind, subject, run_after)
        select kind, subject, min(run_after) from taken group by kind, subject order by max(id)
    """
    run(db, sql, kinds=list(kinds))


def survey_later(db: Connection, seconds: float) -> None:
    run(db, "select tagrel._enqueue('survey', delay => make_interval(secs => :seconds))", seconds=seconds)


def enqueue_scoring(db: Connection, image_ids: Collection[int]) -> None:
    """Score these images again, if any model is in service. A few take the uploads' lane."""
    sql = "select tagrel._enqueue_images('score', cast(:ids as bigint[])) where exists (table tagrel.entries)"
    if image_ids:
        run(db, sql, ids=sorted(image_ids))


def enqueue_descriptions(db: Connection, failed_only: bool) -> None:
    """After a change of features: describe what has no description yet, and give the rest their vectors."""
    # Not through tagrel._enqueue, whose array could not hold the ids of a very large collection.
    sql = """
        insert into tagrel.jobs (kind, subject)
        select case when d.image_id is null then 'describe' else 'redescribe' end, id
        from tagrel.images left join tagrel.descriptions d on d.image_id = id
        where not :failed_only
           or id in (select subject from tagrel.failed_jobs where kind in ('describe', 'redescribe'))
        order by id
    """
    run(db, sql, failed_only=failed_only)
    call(db, "_wake_dispatchers")


def exist(db: Connection, *kinds: str) -> bool:
    return bool(value(db, "select exists (select from tagrel.jobs where kind = any (:kinds))", kinds=list(kinds)))


def set_describing_batch(db: Connection, size: int) -> None:
    sql = "update tagrel.job_kinds set batch = :size where kind in ('describe', 'redescribe') and batch <> :size"
    run(db, sql, size=size)


def queued(db: Connection, kind: str) -> set[int]:
    """The subjects of the jobs that have not begun."""
    return set(column(db, "select subject from tagrel.jobs where kind = :kind and lease is null", kind=kind))


class Job(NamedTuple):
    lease: str
    kind: str
    subject: int
    urgent: bool
    attempts: int
    """This one included."""
    waits: int
    """How often its source has been out of reach."""


@dataclass(frozen=True)
class Batch:
    """Jobs of one kind, held under a lease."""

    engine: Engine
    lease: str
    kind: str
    urgent: bool
    jobs: dict[int, Job]
    """By subject."""

    @property
    def subjects(self) -> list[int]:
        return list(self.jobs)

    @contextmanager
    def transaction(self, locking: str | None = None) -> Iterator[Connection]:
        """A transaction that opens only while the lease holds, and keeps it from being taken away.

        The lock named in `locking` comes first, so that whoever holds it can still cancel the jobs.
        """
        with self.engine.begin() as db:
            run(db, "select set_config('application_name', 'tagrel ' || :lease, true)", lease=self.lease)
            if locking:
                lock(db, locking)
            if not column(db, "select id from tagrel.jobs where lease = :lease for update", lease=self.lease):
                raise LeaseLostError
            yield db

    @contextmanager
    def result(self, locking: str | None = None) -> Iterator[Connection]:
        """The last transaction: the jobs that were not failed or set to wait in it finish with it."""
        with self.transaction(locking) as db:
            yield db
            run(
                db,
                """
                with finished as (delete from tagrel.jobs where lease = :lease returning kind, subject)
                delete from tagrel.failed_jobs where (kind, subject) in (table finished)
                """,
                lease=self.lease,
            )

    def still_held(self, db: Connection) -> set[int]:
        return set(column(db, "select subject from tagrel.jobs where lease = :lease", lease=self.lease))

    def fail(self, db: Connection, subject: int, cause: str, retryable: bool = False, try_later: bool = False) -> None:
        """Give up on one subject. It is `retryable` when the cause lies outside its input."""
        call = "tagrel._fail({jobs}, :cause, :retryable, :later)"
        self._apply(db, call, [subject], cause=_storable(cause), retryable=retryable, later=try_later)

    def may_wait_for_source(self, subject: int) -> bool:
        return self.jobs[subject].waits < SOURCE_WAITS

    def await_source(self, db: Connection, subject: int, cause: str) -> None:
        """Try a subject again after a pause that doubles. In the end it fails, so that other work need not wait."""
        if self.may_wait_for_source(subject):
            self._wait(db, [subject], "source", cause, seconds=2 << self.jobs[subject].waits)
        else:
            self.fail(db, subject, cause, retryable=True, try_later=True)

    def await_locks(self, db: Connection, subjects: Collection[int]) -> None:
        """Try some subjects again shortly, because their rows are locked."""
        if subjects:
            self._wait(db, subjects, "lock", "its row is locked", seconds=0.3)

    def put_back(self, db: Connection, subjects: Collection[int]) -> None:
        """Leave some subjects for the next batch, because this one has done enough."""
        if subjects:
            self._apply(db, "tagrel._give_back({jobs}, null, false, '0')", subjects)

    def await_setup(self, cause: str) -> None:
        """Keep the jobs until someone gives the machine what it lacks."""
        with self.transaction() as db:
            self._wait(db, self.subjects, "setup", cause, seconds=15)

    def retry(self, cause: str) -> None:
        with self.transaction() as db:
            self._apply(db, "tagrel._give_back({jobs}, :cause, true, '1 s')", self.subjects, cause=_storable(cause))

    def _wait(self, db: Connection, subjects: Collection[int], awaited: str, cause: str, seconds: float) -> None:
        call = "tagrel._wait({jobs}, :awaited, :cause, :seconds * interval '1 s')"
        self._apply(db, call, subjects, awaited=awaited, cause=_storable(cause), seconds=seconds)

    def _apply(self, db: Connection, call: str, subjects: Collection[int], **arguments: object) -> None:
        """Run a call of a SQL function in which {jobs} stands for the ids of these subjects' jobs."""
        jobs = "array(select id from tagrel.jobs where lease = :lease and subject = any (:subjects))"
        run(db, "select " + call.format(jobs=jobs), lease=self.lease, subjects=list(subjects), **arguments)


def claim(engine: Engine, worker: str) -> Batch | None:
    sql = "select lease::text, kind, subject, urgent, attempts, waits from tagrel._claim(:worker) order by subject"
    with autocommit(engine) as db:
        claimed = rows(db, Job, sql, worker=worker)
    if not claimed:
        return None
    first = claimed[0]
    return Batch(engine, first.lease, first.kind, first.urgent, {job.subject: job for job in claimed})


def unblock(db: Connection) -> None:
    """Let the jobs that wait for a machine's set-up be tried now."""
    run(db, "update tagrel.jobs set waiting_for = null, run_after = now() where waiting_for = 'setup'")


def retry_due_failures(db: Connection) -> None:
    """Queue the jobs whose sources were out of reach, when their time has come."""
    run(db, "select tagrel._retry_due_failures(:waits)", waits=SOURCE_WAITS)


def retrain_on_schedule(db: Connection) -> None:
    """Queue the stale tags once in every period of `retrain_stale_hours`, whichever dispatcher asks first."""
    run(
        db,
        """
        with begun as (
            insert into tagrel.counters as c
            select 'schedule', floor(extract(epoch from now()) / 3600 / value::float8) from tagrel.settings
            where name = 'retrain_stale_hours' and value > '0'
            on conflict (name) do update set value = excluded.value where c.value <> excluded.value
            returning 1)
        select tagrel.retrain_stale() from begun
        """,
    )


def _storable(cause: str) -> str:
    return cause.replace("\0", "").encode(errors="backslashreplace").decode()[:2000]

"""The job queue as workers see it. The rules are in tagrel_migrations/replaceable/10_jobs.sql."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import Connection, Engine

from tagrel_index.store.database import autocommit, column, rows, run, value

Lane = Literal["uploads", "bulk"]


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


def enqueue_described(db: Connection, kind: str) -> None:
    """Queue a job for every image that has been described."""
    run(db, "select tagrel._enqueue(:kind, array(select image_id from tagrel.descriptions order by 1))", kind=kind)


def enqueue_all(db: Connection, kind: str) -> None:
    run(db, "select tagrel._enqueue(:kind, array(select id from tagrel.images order by id))", kind=kind)


def exist(db: Connection, *kinds: str, urgent_too: bool = False) -> bool:
    """Whether there is bulk work of these kinds."""
    sql = "select exists (select from tagrel.jobs where kind = any (:kinds) and (:urgent_too or not urgent))"
    return bool(value(db, sql, kinds=list(kinds), urgent_too=urgent_too))


def queued(db: Connection, kind: str) -> set[int]:
    """The subjects of the jobs that have not begun."""
    return set(column(db, "select subject from tagrel.jobs where kind = :kind and lease is null", kind=kind))


@dataclass(frozen=True)
class Batch:
    """Jobs of one kind, held under a lease."""

    engine: Engine
    lease: str
    kind: str
    subjects: list[int]
    urgent: bool

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """A transaction that opens only while the lease holds, and keeps it from being taken away."""
        with self.engine.begin() as db:
            run(db, "select set_config('application_name', 'tagrel ' || :lease, true)", lease=self.lease)
            if not column(db, "select id from tagrel.jobs where lease = :lease for update", lease=self.lease):
                raise LeaseLostError
            yield db

    @contextmanager
    def result(self) -> Iterator[Connection]:
        """The last transaction: the jobs that were not failed or postponed in it finish with it."""
        with self.transaction() as db:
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

    def fail(self, db: Connection, subject: int, cause: str) -> None:
        """Give up on one subject at once, because its input is bad."""
        run(
            db,
            "select tagrel._fail(array[id], :cause) from tagrel.jobs where lease = :lease and subject = :subject",
            lease=self.lease,
            subject=subject,
            cause=_storable(cause),
        )

    def postpone(self, db: Connection, subjects: Collection[int]) -> None:
        """Try some subjects again shortly, because their rows are locked."""
        if subjects:
            self._give_back(db, subjects, None, blame=False, seconds=0.3)

    def retry(self, cause: str) -> None:
        with self.transaction() as db:
            self._give_back(db, self.subjects, _storable(cause), blame=True, seconds=1)

    def await_setup(self, cause: str) -> None:
        """Keep the jobs until someone gives the machine what it lacks."""
        with self.transaction() as db:
            run(db, "update tagrel.jobs set needs_setup = true where lease = :lease", lease=self.lease)
            self._give_back(db, self.subjects, _storable(cause), blame=False, seconds=15)

    def _give_back(
        self, db: Connection, subjects: Collection[int], cause: str | None, blame: bool, seconds: float
    ) -> None:
        run(
            db,
            """
            select tagrel._give_back(
                array(select id from tagrel.jobs where lease = :lease and subject = any (:subjects)),
                :cause, :blame, :seconds * interval '1 s')
            """,
            lease=self.lease,
            subjects=list(subjects),
            cause=cause,
            blame=blame,
            seconds=seconds,
        )


def claim(engine: Engine, worker: str) -> Batch | None:
    with autocommit(engine) as db:
        claimed = rows(db, "select * from tagrel._claim(:worker) order by subject", worker=worker)
    if not claimed:
        return None
    first = claimed[0]
    return Batch(engine, str(first.lease), first.kind, [job.subject for job in claimed], first.urgent)


def unblock(db: Connection) -> None:
    """Let the jobs that wait for a machine's set-up be tried now."""
    run(db, "update tagrel.jobs set needs_setup = false, run_after = now() where needs_setup and lease is null")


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

"""The register of live workers, which is also what keeps their leases."""

from sqlalchemy import Connection

from tagrel_index.store.database.connection import column, run, value
from tagrel_index.store.jobs.job_queue import Lane


def heartbeat(db: Connection, worker: str, lane: Lane, lease_seconds: float, home: str | None = None) -> None:
    run(
        db,
        """
        insert into tagrel.workers (name, lane, home, seen_at, expires_at)
        values (:worker, :lane, :home, now(), now() + :seconds * interval '1 s')
        on conflict (name) do update set seen_at = excluded.seen_at, expires_at = excluded.expires_at
        """,
        worker=worker,
        lane=lane,
        home=home,
        seconds=lease_seconds,
    )


def go_idle(db: Connection, worker: str) -> None:
    run(db, "update tagrel.workers set lease = null, woken_at = null where name = :worker", worker=worker)
    run(db, "notify tagrel")


def leave(db: Connection, worker: str, crashed: bool) -> None:
    """Take a worker off the register. Its batch counts an attempt only if it crashed."""
    run(
        db,
        """
        with gone as (delete from tagrel.workers where name = :worker returning lease)
        select tagrel._give_back(
            array(select id from tagrel.jobs where lease = (table gone) for update skip locked), :cause, :crashed, '0')
        """,
        worker=worker,
        cause="its worker died while working on it" if crashed else None,
        crashed=crashed,
    )


def any_in_bulk_lane(db: Connection) -> bool:
    return bool(value(db, "select exists (select from tagrel.worker_status where lane = 'bulk')"))


def lanes_to_wake(db: Connection) -> list[Lane]:
    """A lane for each idle worker that has something to do."""
    return column(db, "select tagrel._workers_to_wake()")


def reclaim(db: Connection) -> int:
    """Queue the jobs of lost leases again, and return how many."""
    return int(value(db, "select tagrel._reclaim()"))

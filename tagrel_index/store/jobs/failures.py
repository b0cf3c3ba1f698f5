"""tagrel.failures, and tagrel.failed_jobs behind it: work that was given up."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.database.connection import rows, run, value


class Failure(NamedTuple):
    image_key: str | None
    error: str
    attempts: int
    kind: str
    tag: str | None
    failed_at: datetime
    retry_at: datetime | None


def listed(db: Connection, limit: int | None = None) -> list[Failure]:
    sql = "select * from tagrel.failures order by failed_at desc, image_key limit :limit"
    return rows(db, Failure, sql, limit=limit)


def count(db: Connection) -> int:
    return int(value(db, "select count(*) from tagrel.failures"))


def now(db: Connection) -> datetime:
    """The time by the clock that stamps the failures."""
    found: datetime = value(db, "select now()")
    return found


def images_since(db: Connection, since: datetime, key_prefix: str) -> int:
    sql = """
        select count(distinct image_key) from tagrel.failures
        where failed_at >= :since and starts_with(image_key, :prefix)
    """
    return int(value(db, sql, since=since, prefix=key_prefix))


def record(db: Connection, kind: str, subject: int, cause: str) -> None:
    """Name bad input that no job of its own met, unless it is named already."""
    sql = """
        insert into tagrel.failed_jobs (kind, subject, error, attempts) select :kind, :subject, :cause, 1
        where not exists (select from tagrel.failed_jobs where kind = :kind and subject = :subject)
    """
    run(db, sql, kind=kind, subject=subject, cause=cause)


def clear(db: Connection, kind: str, subjects: Collection[int]) -> None:
    sql = "delete from tagrel.failed_jobs where kind = :kind and subject = any (cast(:subjects as bigint[]))"
    run(db, sql, kind=kind, subjects=list(subjects))


def retry_folder(db: Connection, folder: str) -> None:
    """Try again the folder's files that could not be opened: a disk may be back, or a permission given."""
    run(
        db,
        """
        select tagrel.retry_failures(key)
        from tagrel._failures join tagrel.images i on i.id = image_id join tagrel.files on image_key = key
        where folder = :folder and retryable
        """,
        folder=folder,
    )

"""tagrel.file_stamps: how the files of images that are known by their location last looked."""

from collections.abc import Mapping
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.database.connection import rows, run, value


class Located(NamedTuple):
    id: int
    uri: str
    stamp: str | None
    digest: memoryview | None
    """Of the bytes that were described."""
    has_failed: bool


# The files of an indexed folder are left to `index`, which can tell a moved file from an overwritten one.
_LOCATED = "uri is not null and content is null and not exists (select from tagrel.files where image_key = key)"


def after(db: Connection, image_id: int, limit: int) -> list[Located]:
    """The next images that have a location, and whose description has succeeded or failed."""
    sql = f"""
        select * from (
            select id, uri, stamp, digest,
                exists (select from tagrel.failed_jobs where subject = id and kind = 'describe') as has_failed
            from tagrel.images
            left join tagrel.descriptions d on d.image_id = id left join tagrel.file_stamps s on s.image_id = id
            where id > :after and {_LOCATED}) located
        where digest is not null or has_failed order by id limit :limit
    """
    return rows(db, Located, sql, after=image_id, limit=limit)


def count_remote(db: Connection) -> int:
    return int(value(db, f"select count(*) from tagrel.images where uri ~ '^(https|s3):' and {_LOCATED}"))


def write(db: Connection, stamps: Mapping[int, str]) -> None:
    sql = f"""
        insert into tagrel.file_stamps
        select id, stamp from unnest(cast(:ids as bigint[]), cast(:stamps as text[])) given (id, stamp)
        join tagrel.images using (id) where {_LOCATED}
        on conflict (image_id) do update set stamp = excluded.stamp
    """
    if stamps:
        run(db, sql, ids=list(stamps), stamps=list(stamps.values()))

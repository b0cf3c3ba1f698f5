"""The change feed. How a change gets into it is in 70_feed.sql."""

from collections.abc import Collection, Iterable
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.database.connection import rows, run

PAGE = 5000


class Change(NamedTuple):
    cursor: str
    image_key: str
    deleted: bool
    tags: list[str]
    fields: dict[str, str]
    changed_at: datetime


def changes(db: Connection, after: str | None, limit: int) -> list[Change]:
    return rows(db, Change, "select * from tagrel.changes(:after, :limit)", after=after, limit=limit)


def onward_from(db: Connection, page: list[Change]) -> Iterable[Change]:
    """A page, and all the changes after it."""
    while page:
        yield from page
        page = changes(db, page[-1].cursor, PAGE)


def note_images(db: Connection, image_ids: Collection[int]) -> None:
    sql = "select tagrel._note_images(array(select key from tagrel.images where id = any (:ids) order by id))"
    run(db, sql, ids=list(image_ids))


def note_tags(db: Connection, names: Collection[str]) -> None:
    """Have the images of these tags looked at again."""
    run(db, "select tagrel._note_tags(cast(:names as text[]))", names=list(names))

"""tagrel.bookmarks: what a search over HTTP needs for its next page.

A page is the best of what no earlier page has shown. So no judgment, and no new model, can make it skip or repeat.
"""

from collections.abc import Sequence
from typing import NamedTuple
from uuid import UUID

from sqlalchemy import Connection

from tagrel_index.errors import InputError
from tagrel_index.store.database.connection import rows, value


class Trail(NamedTuple):
    shown: list[str]
    earlier: UUID | None
    """The bookmark that leads to the page before."""


class _Bookmark(NamedTuple):
    earlier: str | None
    image_keys: list[str]


def after_page(db: Connection, earlier: UUID | None, keys: Sequence[str]) -> UUID:
    sql = "select tagrel._bookmark(:earlier, cast(:keys as text[]), null)::text"
    return UUID(value(db, sql, earlier=earlier and str(earlier), keys=list(keys)))


def of_picture(db: Connection, vector: Sequence[float]) -> UUID:
    return UUID(value(db, "select tagrel._bookmark(null, '{}', cast(:vector as real[]))::text", vector=list(vector)))


def trail(db: Connection, bookmark: UUID) -> Trail:
    sql = """
        with recursive pages as (
            select earlier, image_keys from tagrel.bookmarks where id = :id
            union all select b.earlier, b.image_keys from pages join tagrel.bookmarks b on b.id = pages.earlier)
        select earlier::text, image_keys from pages
    """
    pages = rows(db, _Bookmark, sql, id=str(bookmark))
    if not pages or pages[-1].earlier is not None:
        raise InputError("this cursor is unknown, or more than a day old. Start the search again.")
    return Trail([key for page in pages for key in page.image_keys], UUID(pages[0].earlier) if len(pages) > 1 else None)


def picture(db: Connection, bookmark: UUID) -> list[float]:
    vector: list[float] | None = value(db, "select picture from tagrel.bookmarks where id = :id", id=str(bookmark))
    if vector is None:
        raise InputError("this picture is unknown, or was sent more than a day ago. Send it again.")
    return vector

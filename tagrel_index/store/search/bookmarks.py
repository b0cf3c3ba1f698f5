"""tagrel.bookmarks: what a search over HTTP needs for its next page.

A page is the best of what no earlier page has shown. So no judgment, and no new model, can make it skip or repeat.
"""

import json
from collections.abc import Sequence
from typing import NamedTuple
from uuid import UUID

from sqlalchemy import Connection

from tagrel_index.errors import InputError
from tagrel_index.store.database.connection import first, pairs, rows, value


class Trail(NamedTuple):
    shown: list[str]
    earlier: UUID | None
    """The bookmark that leads to the page before."""


class Picture(NamedTuple):
    vector: list[float]
    sources: dict[str, list[float]] | None
    """The images that it was cut from, each with the box, best first."""


class _Bookmark(NamedTuple):
    earlier: str | None
    image_keys: list[str]


def after_page(db: Connection, earlier: UUID | None, keys: Sequence[str]) -> tuple[UUID, int | None]:
    """The bookmark, and the id of the transaction if it had to be written."""
    sql = """
        select bookmark::text, pg_current_xact_id_if_assigned()::text::bigint
        from tagrel._bookmark(:earlier, cast(:keys as text[]), null, null) bookmark
    """
    [(bookmark, transaction)] = pairs(db, sql, earlier=earlier and str(earlier), keys=list(keys)).items()
    return UUID(bookmark), transaction


def of_picture(db: Connection, picture: Picture) -> UUID:
    sql = "select tagrel._bookmark(null, '{}', cast(:vector as real[]), :sources)::text"
    return UUID(value(db, sql, vector=picture.vector, sources=json.dumps(picture.sources)))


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


def picture(db: Connection, bookmark: UUID) -> Picture:
    sql = "select picture as vector, sources from tagrel.bookmarks where id = :id and picture is not null"
    if not (found := first(db, Picture, sql, id=str(bookmark))):
        raise InputError("this picture is unknown, or was sent more than a day ago. Send it again.")
    return found

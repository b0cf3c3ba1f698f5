"""tagrel.suspect_tags: owner tags that the picture does not support."""

from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.database.connection import rows, value


class Suspect(NamedTuple):
    image_key: str
    tag: str
    probability: float
    suggestion: str | None


def listed(db: Connection, tag: str | None = None, limit: int | None = None) -> list[Suspect]:
    """The most doubtful first."""
    sql = """
        select image_key, tag, probability, suggestion from tagrel.suspect_tags
        where (:tag is null or tag = tagrel.spelling(:tag))
        order by probability, image_key, tag limit :limit
    """
    return rows(db, Suspect, sql, tag=tag, limit=limit)


def count(db: Connection) -> int:
    return int(value(db, "select count(*) from tagrel.suspect_tags"))

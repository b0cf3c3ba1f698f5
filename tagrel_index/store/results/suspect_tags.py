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


def most_doubted(db: Connection, tag: str | None, limit: int, key_prefix: str) -> list[Suspect]:
    """The same, without those that a person has judged. The cost hardly grows with the collection."""
    asked = {"tag": tag, "prefix": key_prefix, "limit": limit}
    ids = value(db, "select tagrel._most_doubted_images(tagrel._name(:tag), :prefix, :limit)", **asked)
    among_them = """(
        select d.* from (select distinct unnest(cast(:ids as bigint[]))) c (id),
            lateral (select * from tagrel._doubted_pairs where image_id = c.id offset 0) d)
    """
    sql = f"""
        select image_key, tag, probability, suggestion from {"tagrel._doubted_pairs" if ids is None else among_them} d
        where (:tag is null or tag = (select tagrel.spelling(:tag))) and starts_with(image_key, :prefix)
        order by probability, image_key, tag limit :limit
    """
    return rows(db, Suspect, sql, ids=ids, **asked)


def count(db: Connection) -> int:
    return int(value(db, "select count(*) from tagrel.suspect_tags"))

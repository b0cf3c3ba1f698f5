"""tagrel.user_tags: reading and removing the owner tags of single images."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.database.connection import rows, run


class OwnerTag(NamedTuple):
    image_key: str
    tag: str
    """As the owner spelled it."""
    blocked: bool


def of_images(db: Connection, keys: Collection[str]) -> list[OwnerTag]:
    """In the order in which each owner wrote them."""
    sql = """
        select image_key, u.tag, t.blocked is true as blocked
        from tagrel._owner_tags u left join tagrel.tags t using (name)
        where image_key = any (cast(:keys as text[])) order by image_key, position, u.tag
    """
    return rows(db, OwnerTag, sql, keys=list(keys))


def remove(db: Connection, key: str, tag: str) -> bool:
    """Remove a tag from an image, in whatever spelling or alias it was written. Returns whether the image had it."""
    sql = "delete from tagrel.user_tags where image_key = :key and tagrel._name(tag) = tagrel._name(:tag)"
    return run(db, sql, key=key, tag=tag) > 0

"""tagrel.suspect_tags: owner tags that the picture does not support."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.database.connection import rows, value


class Suspect(NamedTuple):
    image_key: str
    tag: str
    probability: float
    suggestion: str | None


def listed(
    db: Connection, tag: str | None = None, limit: int | None = None, matching: Sequence[str] = ()
) -> list[Suspect]:
    """The most doubtful first."""
    sql = """
        select image_key, tag, probability, suggestion from tagrel.suspect_tags
        where (:tag is null or tag = tagrel.spelling(:tag))
          and (cast(:matching as text[]) is null
            or image_key in (select tagrel.catalogue_images(cast(:matching as text[]))))
        order by probability, image_key, tag limit :limit
    """
    return rows(db, Suspect, sql, tag=tag, limit=limit, matching=list(matching) or None)


def count(db: Connection) -> int:
    return int(value(db, "select count(*) from tagrel.suspect_tags"))

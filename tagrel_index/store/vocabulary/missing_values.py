"""tagrel.missing_values: the items that have no value of a field."""

from collections.abc import Iterator
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.database.connection import pairs, stream, value


class Missing(NamedTuple):
    image: str
    """An item's first photo."""
    field: str
    item: str | None


def listed(db: Connection, field: str | None, limit: int | None = None, offset: int = 0) -> Iterator[Missing]:
    """Of one field or of all, in the order in which the images were added."""
    sql = """
        select image_key, field, item from tagrel.missing_values where :field is null or field = :field
        order by image_id, field limit :limit offset :offset
    """
    return stream(db, Missing, sql, field=field, limit=limit, offset=offset)


def counted(db: Connection) -> dict[str, int]:
    """By field. This reads every item."""
    return pairs(db, "select field, count(*) from tagrel.missing_values group by 1")


def count_items(db: Connection) -> int:
    """An image that has no item counts as one."""
    return int(value(db, "select count(*) from tagrel._items"))

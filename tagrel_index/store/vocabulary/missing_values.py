"""tagrel.missing_values: the items that have no value of a field."""

from collections.abc import Iterator
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.database.connection import pairs, run, stream, value

_WITHOUT_JIT = "set local jit = off"  # Compiling these views takes longer than reading them.


class Missing(NamedTuple):
    image: str
    """An item's first photo."""
    field: str
    item: str | None


class Counts(NamedTuple):
    missing: dict[str, int]
    """By field. One that every item has is absent."""
    items: int
    """How many were looked at. An image that has no item counts as one."""
    complete: bool


def listed(db: Connection, field: str | None, limit: int | None = None, offset: int = 0) -> Iterator[Missing]:
    """Of one field or of all, in the order in which the images were added."""
    sql = """
        select image_key, field, item from tagrel.missing_values where :field is null or field = :field
        order by image_id, field limit :limit offset :offset
    """
    run(db, _WITHOUT_JIT)
    return stream(db, Missing, sql, field=field, limit=limit, offset=offset)


def counted(db: Connection, newest: int | None = None) -> Counts:
    """Of all items, or of so many of the newest. It reads the answers for every photo of each."""
    chosen = "select image_id from tagrel._items order by image_id desc limit :newest"
    items, oldest = value(db, f"select array[count(*), min(image_id)] from ({chosen}) chosen", newest=newest)
    sql = f"{_WITHOUT_JIT}; select field, count(*) from tagrel.missing_values where image_id >= :oldest group by 1"
    has_older = value(db, "select exists (select from tagrel._items where image_id < :oldest)", oldest=oldest)
    return Counts(pairs(db, sql, oldest=oldest), items, not has_older)

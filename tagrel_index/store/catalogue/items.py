"""Reading the catalogue's items: by id, by image and by their columns."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.database.connection import column, pairs, rows, value


class Item(NamedTuple):
    item: str
    images: list[str]
    title: str | None
    cells: dict[str, str]
    """The filled cells by column, in the sheet's order. What several rows say in one column is joined."""
    further: dict[str, list[str]]
    """The values of the columns that tagrel only keeps."""


_ITEMS = r"""
    select i.item, i.titles[1] as title,
        array(select distinct image_key from tagrel.catalogue_links l where l.item = i.item order by 1) as images,
        coalesce(own.cells, '{}') as cells, coalesce(own.further, '{}') as further
    from chosen join tagrel.catalogue_items i using (item), lateral (
        select json_object_agg(name, array_to_string(cells, '; ') order by place) as cells,
            json_object_agg(name, cells order by place) filter (where role is null) as further
        from (
            select c.place, c.name, c.role, array_agg(distinct r.cells[c.place]) as cells
            from tagrel.catalogue_rows r, tagrel.catalogue_columns c
            where r.item = i.item and r.cells[c.place] ~ '\S' group by c.place) filled) own
    order by i.item
"""


def listed(
    db: Connection, item: str | None = None, matching: Sequence[str] = (), limit: int | None = None, offset: int = 0
) -> list[Item]:
    """The items with this id that meet the conditions, in the order of their ids."""
    sql = f"""
        with chosen as (
            select item from tagrel.catalogue_items
            where (:item is null or hashtext(tagrel.normalize_tag(item)) = hashtext(tagrel.normalize_tag(:item))
                and tagrel.normalize_tag(item) = tagrel.normalize_tag(:item))
              and (cast(:matching as text[]) is null
                or item in (select tagrel._items_matching(tagrel._checked_conditions(cast(:matching as text[])))))
            order by item limit :limit offset :offset)
        {_ITEMS}
    """
    return rows(db, Item, sql, item=item, matching=list(matching) or None, limit=limit, offset=offset)


def of_images(db: Connection, keys: Collection[str]) -> dict[str, Item]:
    """The item of each image that has one. Of several items that share an image, the first by id."""
    sql = (
        "select image_key, min(item) from tagrel._item_images where image_key = any (cast(:keys as text[])) group by 1"
    )
    if not (ids := pairs(db, sql, keys=list(keys))):
        return {}
    sql = f"with chosen (item) as (select unnest(cast(:ids as text[]))) {_ITEMS}"
    found = {row.item: row for row in rows(db, Item, sql, ids=list(set(ids.values())))}
    return {key: found[item] for key, item in ids.items() if item in found}


def with_items(db: Connection, header: list[str], rows: Sequence[Any]) -> tuple[list[str], Sequence[Any]]:
    """Each row starts with an image's key. If the catalogue has any of them, their ids and titles are added."""
    if not (known := of_images(db, [row[0] for row in rows])):
        return header, rows
    labels = {key: (item.item, item.title) for key, item in known.items()}
    return [*header, "item", "title"], [(*row, *labels.get(row[0], (None, None))) for row in rows]


def is_condition(db: Connection, text: str) -> bool:
    """Whether the text starts with a column's name and an operator."""
    return bool(value(db, "select exists (select from tagrel._condition(:text))", text=text))


def exist(db: Connection) -> bool:
    return bool(value(db, "select exists (table tagrel.catalogue_columns)"))


def further_columns(db: Connection) -> list[str]:
    """The names of the columns that tagrel only keeps."""
    return column(db, "select name from tagrel.catalogue_columns where role is null order by place")

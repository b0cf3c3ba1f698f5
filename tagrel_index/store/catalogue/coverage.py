"""How much of the collection has terms: as a whole, by a column of the catalogue, and image by image."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.errors import InputError
from tagrel_index.store.database.connection import column, pairs, rows, run, value

MOST_USUAL_COLUMNS = 6


class Coverage(NamedTuple):
    """Each item counts once, under the first of the five states that fits it."""

    column: str | None
    """None for the whole collection, in which an image that the catalogue lacks is an item too."""
    value: str | None
    """Empty for the items that have none, and None for all the rarer values together."""
    items: int
    catalogued: int
    approved: int
    """By a reviewer, or by an audit's certificate."""
    suggested: int
    without_terms: int
    without_picture: int


def places_of(db: Connection, names: Sequence[str]) -> list[int]:
    """The named columns. With no name, the further columns that sort the items into classes."""
    if not names:
        sql = r"""
            select place from tagrel.catalogue_columns, tagrel.catalogue_rows
            where role is null and item is not null and cells[place] ~ '\S'
            group by place having count(distinct cells[place]) between 2 and count(*) / 2 order by place limit :most
        """
        return column(db, sql, most=MOST_USUAL_COLUMNS)
    places = [value(db, "select place from tagrel._condition(:name || '=')", name=name) for name in names]
    if None in places:
        known = ", ".join(column(db, "select name from tagrel.catalogue_columns order by place"))
        advice = f"its columns are {known}" if known else "import one with `tagrel import catalogue`"
        raise InputError(f"the catalogue has no column {names[places.index(None)]!r}; {advice}")
    return places


def counted(db: Connection, places: Sequence[int], matching: Sequence[str], most_values: int | None) -> list[Coverage]:
    """The whole first, and then each column's commonest values."""
    sql = r"""
        with sources as materialized (
            select image_key, min(case source when 'owner' then 1 when 'reviewer' then 2 else 3 end) as state
            from (
                select image_key, source from tagrel._answers where shown
                union all select image_key, 'reviewer' from tagrel.certified) pairs
            group by image_key
        ), states as materialized (
            select item, min(case when cardinality(tags) > 0 then 1 when l.image_key is null then 5
                else coalesce(state, 4) end) as state
            from tagrel.catalogue_items left join tagrel.catalogue_links l using (item)
            left join sources using (image_key)
            where cast(:matching as text[]) is null
               or item in (select tagrel._items_matching(tagrel._checked_conditions(cast(:matching as text[]))))
            group by item
            union all
            select null, min(coalesce(state, 4)) from tagrel._images i left join sources on image_key = key
            where cast(:matching as text[]) is null and file_id is null
              and not exists (select from tagrel.catalogue_links l where l.image_key = i.key)
            group by coalesce(item, key), item is null
        ), valued as (
            select place, item, state, coalesce(tagrel.normalize_tag(cell), '') as folded, min(cell) as cell
            from states cross join unnest(cast(:places as integer[])) place left join lateral (
                select cells[place] from tagrel.catalogue_rows r where r.item = states.item and cells[place] ~ '\S'
            ) own (cell) on true
            where item is not null group by 1, 2, 3, 4
        ), ranked as (
            select place, folded, coalesce(btrim(mode() within group (order by cell), E' \t\r\n'), '') as value,
                row_number() over (partition by place order by count(*) desc, folded) as rank
            from valued group by place, folded)
        select name as column, value, count(*) as items, count(*) filter (where state = 1) as catalogued,
            count(*) filter (where state = 2) as approved, count(*) filter (where state = 3) as suggested,
            count(*) filter (where state = 4) as without_terms, count(*) filter (where state = 5) as without_picture
        from (
            select place, name, case when (rank > :most) is not true then value end as value, rank, state
            from valued join ranked using (place, folded) join tagrel.catalogue_columns using (place)
            union all select 0, null, null, 0, state from states) counted
        group by place, name, value order by place, min(rank)
    """
    run(db, "set local jit = off")
    return rows(db, Coverage, sql, places=list(set(places)), matching=list(matching) or None, most=most_values)


def sample(db: Connection, set_id: int, matching: Sequence[str], limit: int) -> dict[int, int]:
    """The revisions of a fixed sample of the described images, by id. Photos of one item are alike, so it has one."""
    sql = """
        select distinct on (item, case when item is null then image_id end) image_id, revision from (
            select image_id, revision, item from tagrel.vectors join tagrel._images i on i.id = image_id
            where feature_set_id = :id and (cast(:matching as text[]) is null
                or key in (select tagrel.catalogue_images(cast(:matching as text[]))))
            order by hashint8(image_id) limit :limit) drawn
        order by item, case when item is null then image_id end, image_id
    """
    return pairs(db, sql, id=set_id, matching=list(matching) or None, limit=limit)


def narrowest_tags(db: Connection, image_ids: Collection[int]) -> dict[int, list[str]]:
    """What each image shows, less what is broader than another of its tags, and what says nothing about a picture.

    A heading, which has narrower tags and is never written itself, is left out even where none of those is shown.
    """
    sql = """
        select image_id, array(select unnest(names) except select unnest(headings)) from (
            select image_id, array_agg(name) as names, array_agg(heading) as headings
            from tagrel._answers left join tagrel.relations using (name)
            left join unnest(relations.ancestors) heading on true
            where image_id = any (cast(:ids as bigint[])) and shown and visual is not false
              and (coalesce(descendants, '{}') = '{}' or verdict
                or exists (select from tagrel.user_tags u where u.name = relations.name))
            group by image_id) own
    """
    run(db, "set local jit = off")
    return pairs(db, sql, ids=list(image_ids))

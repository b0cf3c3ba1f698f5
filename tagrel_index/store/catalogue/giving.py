"""Linking the catalogue's items to images, and giving those images their items, titles and owner tags.

tagrel.catalogue_given holds what the sheet last said of each image. Only the difference from that is applied. So an
owner tag that was deleted here does not come back, and what came from elsewhere is never taken away.
"""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.database.connection import call, first, rows, run, value
from tagrel_index.store.inputs import image_matching, imports

_NAMES = "tagrel.catalogue_items i cross join unnest(i.image_names) named (name)"
_IS_LINKED = "exists (select from tagrel.catalogue_links l where (l.item, l.name) = (i.item, named.name))"


class Waiting(NamedTuple):
    item: str
    name: str
    total: int


class Ambiguous(NamedTuple):
    item: str
    name: str
    candidates: list[str]


def waiting(db: Connection) -> Waiting | None:
    """One of the names that mean no image yet, and the number of all such names."""
    sql = f"select item, name, count(*) over () as total from {_NAMES} where not {_IS_LINKED} order by name limit 1"
    return first(db, Waiting, sql)


def link(db: Connection, folder: str | None, beside: Path | None, again: bool) -> int:
    """Find the images of the names that wait, or with `again` of all names. Returns the number of new links.

    A name that no longer fits one image keeps the image that it had, whose file may have been renamed.
    """
    imports.stage(db, "items", ())
    run(db, f"insert into staged (image) select distinct name from {_NAMES}")
    image_matching.match_images(db, folder, beside=beside)
    run(
        db,
        f"""
        delete from tagrel.catalogue_links l where not exists (
            select from {_NAMES} join matched on image = name
            where (i.item, named.name) = (l.item, l.name) and (:again and key <> l.image_key) is not true)
        """,
        again=again,
    )
    linked = run(
        db,
        f"""
        insert into tagrel.catalogue_links
        select item, name, key from {_NAMES} join matched on image = name where key is not null and not {_IS_LINKED}
        """,
    )
    run(db, "analyze tagrel.catalogue_links")
    return linked


def ambiguous(db: Connection, limit: int) -> list[Ambiguous]:
    """After `link`, the first names that fit several images."""
    sql = f"""
        select item, name, candidates from {_NAMES} join matched on image = name
        where cardinality(candidates) > 1 and not {_IS_LINKED} order by item limit :limit
    """
    return rows(db, Ambiguous, sql, limit=limit)


def linked_images(db: Connection) -> int:
    return int(value(db, "select count(distinct image_key) from tagrel.catalogue_links"))


_CHANGES = """
    drop table if exists pg_temp.arriving, pg_temp.leaving;
    create temp table arriving on commit drop as
    select image_key, kind, value, min(place)::integer as place
    from tagrel.catalogue_links join tagrel.catalogue_items using (item), lateral (
        select 'tag', * from unnest(tags) with ordinality union all select 'caption', unnest(titles), 0
    ) said (kind, value, place) group by 1, 2, 3
    union all select image_key, 'item', min(item), 0 from tagrel.catalogue_links group by 1;
    analyze arriving;

    create temp table leaving (like tagrel.catalogue_given) on commit drop;
    with gone as (
        delete from tagrel.catalogue_given g
        where not exists (select from arriving a where (a.image_key, a.kind, a.value) = (g.image_key, g.kind, g.value))
        returning *)
    insert into leaving select * from gone where not is_shared;
    delete from arriving a using tagrel.catalogue_given g
    where (a.image_key, a.kind, a.value) = (g.image_key, g.kind, g.value);
    analyze arriving, leaving
"""
# Files and attached tables keep their own record of what they gave, so that is looked up whenever it matters.
_IS_MIRRORED = "tagrel._is_given_elsewhere('catalogue', g.image_key, g.kind, g.value)"
_TAKING = {
    "terms removed": """
        delete from tagrel.user_tags u using leaving g where (g.image_key, kind, value) = (u.image_key, 'tag', u.tag)
    """,
    # An application may have added the same text again, and its row stays.
    "titles removed": """
        delete from tagrel.captions where ctid in (
            select min(c.ctid) from tagrel.captions c join leaving g using (image_key)
            where kind = 'caption' and value = text group by image_key, text)
    """,
    "": "update tagrel.images set item = null from leaving where (key, kind, value) = (image_key, 'item', item)",
}
_NOTING = f"""
    insert into tagrel.catalogue_given
    select image_key, kind, value, case kind
        when 'tag' then exists (select from tagrel.user_tags u where (u.image_key, u.tag) = (g.image_key, value))
        when 'caption' then exists (select from tagrel.captions c where (c.image_key, c.text) = (g.image_key, value))
        else exists (select from tagrel.images where key = image_key and item is not null) end
        and not {_IS_MIRRORED}
    from arriving g
"""
_ADDING = {
    "terms added": """
        insert into tagrel.user_tags (image_key, tag, position)
        select image_key, value, place from arriving where kind = 'tag' order by 1, 3 on conflict do nothing
    """,
    "titles added": """
        insert into tagrel.captions (image_key, text) select image_key, value from arriving a where kind = 'caption'
          and not exists (select from tagrel.captions c where (c.image_key, c.text) = (a.image_key, value))
    """,
    "": "update tagrel.images set item = value from arriving where (key, kind) = (image_key, 'item') and item is null",
}


def give(db: Connection) -> Counter[str]:
    """Bring the images into line with the linked items. Returns how many terms and titles were added and removed."""
    run(db, _CHANGES)
    run(db, f"delete from leaving g where {_IS_MIRRORED}")
    removed = {what: run(db, sql) for what, sql in _TAKING.items()}
    run(db, _NOTING)
    added = {what: run(db, sql) for what, sql in _ADDING.items()}
    call(db, "_follow_catalogue")
    return Counter({what: count for what, count in (added | removed).items() if what})


def share_staged(db: Connection, kind: str) -> None:
    """Note that the table which is being imported says some of the same, which therefore outlasts the sheet."""
    if said := {"tags": ("tag", "tag"), "captions": ("caption", "text"), "items": ("item", "item")}.get(kind):
        sql = f"""
            update tagrel.catalogue_given set is_shared = true from staged join matched using (image)
            where (image_key, kind, value) = (key, :kind, staged.{said[1]}) and not is_shared
        """
        run(db, sql, kind=said[0])

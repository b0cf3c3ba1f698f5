"""tagrel.evidence: what the input tables say about each tag and described image, whatever the source."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from tagrel_index.store.database.binary_copy import read_arrays, write_rows
from tagrel_index.store.database.connection import column, run, stream

SOURCES = ("owner", "click", "search", "judgment", "caption")


class Statement(NamedTuple):
    """That a source says something of a tag and an image. Evidence is a strength for each statement."""

    tag_id: int
    source: str
    image_id: int


Evidence = dict[Statement, float]


def _evidence(db: Connection, sql: str, image_ids: Collection[int]) -> Evidence:
    """The query gives a statement's columns, and then its strength."""
    found = stream(db, lambda *row: row, sql, ids=list(image_ids))
    return {Statement(*statement): strength for *statement, strength in found}


def stored(db: Connection, image_ids: Collection[int]) -> Evidence:
    sql = """
        select tag_id, source, image_id, strength::float8 from tagrel.evidence
        where image_id = any (cast(:ids as bigint[]))
    """
    return _evidence(db, sql, image_ids)


def written(db: Connection, image_ids: Collection[int]) -> Evidence:
    """What these images' owner tags and judgments say now: a tag's place among the image's, and +1 or -1."""
    sql = """
        select t.id, source, i.id, strength from tagrel.images i, lateral (
            select name, 'owner' as source, row_number() over (order by min(position), name) as strength
            from tagrel._owner_tags where image_key = i.key group by name
            union all
            select name, 'judgment', case when relevant then 1 else -1 end from tagrel._standing_judgments(i.key) j
            where not tagrel._answers_audit(i.key, name)
              -- A yes to a page is one example, and not another for its file.
              and (not relevant or (select image_key from tagrel.judgments where id = j.id) = i.key)
        ) said join tagrel.tags t using (name)
        where i.id = any (cast(:ids as bigint[]))
    """
    return _evidence(db, sql, image_ids)


def replace(db: Connection, old: Evidence, new: Evidence) -> None:
    """Write the difference."""
    if gone := [statement for statement in old if old[statement] != new.get(statement)]:
        tags, sources, images = map(list, zip(*gone, strict=True))
        run(
            db,
            """
            delete from tagrel.evidence where ctid = any (array(
                select (select ctid from tagrel.evidence e where (e.tag_id, e.source, e.image_id) = (tag, kind, image))
                from unnest(cast(:tags as integer[]), cast(:sources as text[]), cast(:images as bigint[]))
                    gone (tag, kind, image)))
            """,
            tags=tags,
            sources=sources,
            images=images,
        )
    write_rows(
        db, "tagrel.evidence", ((*said, strength) for said, strength in new.items() if strength != old.get(said))
    )


def of_images(db: Connection, image_ids: NDArray[np.int64]) -> NDArray[np.void]:
    """These images' evidence; `source` indexes SOURCES."""
    return read_arrays(
        db,
        """
        select tag_id, array_position(%(sources)s::text[], source) - 1, image_id, strength from tagrel.evidence
        where image_id in (select unnest(%(ids)s::bigint[]))
        """,
        {"tag_id": ">i4", "source": ">i4", "image_id": ">i8", "strength": ">f4"},
        sources=list(SOURCES),
        ids=image_ids.tolist(),
    )


def mentions(db: Connection, image_ids: NDArray[np.int64]) -> NDArray[np.void]:
    """The (image_id, tag_id) pairs in which the image's own text mentions the tag."""
    sql = "select image_id, tag_id from tagrel.evidence where image_id = any (%(ids)s::bigint[]) and source = 'caption'"
    return read_arrays(db, sql, {"image_id": ">i8", "tag_id": ">i4"}, ids=image_ids.tolist())


def examples(db: Connection, tag_ids: Collection[int], per_source: int) -> list[int]:
    """The images that these tags' trainings may choose from: the strongest of a log, and any of the others."""
    return column(
        db,
        """
        select distinct image_id from (
            select image_id, row_number() over (
                partition by tag_id, source
                order by case when source in ('click', 'search') then -strength end, hashint8(image_id)) as place
            from tagrel.evidence where tag_id = any (:ids)
        ) ranked where place <= :limit
        """,
        ids=list(tag_ids),
        limit=per_source,
    )

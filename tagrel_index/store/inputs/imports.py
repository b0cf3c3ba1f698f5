"""Loading a file's rows: staged by COPY, matched to images, then merged into an input table."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from tagrel_index.store.database.binary_copy import write_arrays, write_rows
from tagrel_index.store.database.connection import rows, run, value

_COLUMNS = {
    "tags": ", tag text, position integer",
    "clicks": ", query text, clicks bigint, time text",
    "searches": ", query text, rank integer, engine text",
    "judgments": ", tag text, relevant boolean, reviewer text, judged_at timestamptz, exported_id bigint, box real[]",
    "items": ", item text",
    "captions": ", text text",
    "vectors": "",
}

_MATCHED = "staged join matched using (image) where key is not null"
_MERGES = {
    "tags": f"""
        insert into tagrel.user_tags (image_key, tag, position) select key, tag, position from {_MATCHED} order by line
        on conflict do nothing
    """,
    "searches": f"""
        insert into tagrel.search_results select key, query, rank, engine from {_MATCHED} on conflict do nothing
    """,
    "items": f"""
        update tagrel.images i set item = given.item
        from (select distinct on (key) key, item from {_MATCHED} order by key, line desc) given
        where i.key = given.key and i.item is distinct from given.item
    """,
    "captions": f"""
        insert into tagrel.captions (image_key, text)
        select distinct key, text from {_MATCHED}
            and not exists (select from tagrel.captions c where c.image_key = key and c.text = staged.text)
    """,
    "vectors": """
        insert into tagrel.user_vectors as v
        select distinct on (key) key, vector from staged_vectors join staged using (line) join matched using (image)
        where key is not null order by key, line desc
        on conflict (image_key) do update set vector = excluded.vector
        -- While the features are being changed, an unchanged vector is still news: it is meant for the next set.
        where v.vector <> excluded.vector or exists (select from tagrel.feature_sets where state = 'filling')
    """,
}


def stage(db: Connection, kind: str, records: Iterable[Sequence[object]]) -> int:
    """Each record is (line, place, image, owner, *values). Returns how many there were."""
    run(db, "drop table if exists pg_temp.staged, pg_temp.matched")
    run(
        db, f"create temp table staged (line bigint, place text, image text, owner text{_COLUMNS[kind]}) on commit drop"
    )
    write_rows(db, "staged", records)
    run(db, "analyze staged")
    return int(value(db, "select count(*) from staged"))


def stage_vectors(db: Connection, vectors: Iterable[NDArray[np.float32]]) -> None:
    """The vector of each staged line, from line 0, in PostgreSQL's binary form of real[]."""
    run(db, "create temp table staged_vectors (line bigint, vector real[]) on commit drop")
    run(db, "alter table staged_vectors alter vector set storage external")
    remaining, line = iter(vectors), 0
    while some := list(islice(remaining, 500)):
        width = len(some[0])
        arrays = np.empty(len(some), [("header", ">i4", 5), ("items", [("length", ">i4"), ("value", ">f4")], width)])
        arrays["header"] = 1, 0, 700, width, 1  # dimensions, no nulls, the type real, length, first index
        arrays["items"]["length"], arrays["items"]["value"] = 4, some
        write_arrays(db, "staged_vectors", line=np.arange(line, line + len(some)), vector=arrays)
        line += len(some)


def create_unmatched(db: Connection) -> int:
    """Names that fit no image become images without pixels."""
    unknown = "key is null and candidates is null"
    created = run(
        db,
        f"""
        insert into tagrel.images (key)
        select image from staged join matched using (image) where {unknown} order by line
        """,
    )
    run(db, f"update matched set key = image where {unknown}")
    return created


class Unmatched(NamedTuple):
    place: str
    image: str
    candidates: list[str] | None
    total: int


def unmatched(db: Connection, limit: int) -> list[Unmatched]:
    """The first rows that match no image, each with the number of all such rows."""
    return rows(
        db,
        Unmatched,
        """
        select place, image, candidates, count(*) over () as total
        from staged join matched using (image) where key is null order by line limit :limit
        """,
        limit=limit,
    )


class Truth(NamedTuple):
    image_id: int
    tag: str
    tag_id: int | None
    relevant: bool
    judged: bool
    pictures: list[int]
    """The image itself, or its pages or scenes if it is they that have the vectors."""


def as_truth(db: Connection, set_id: int) -> list[Truth]:
    """Staged judgments of described images, with their ids, and whether training has a judgment of the pair."""
    return rows(
        db,
        Truth,
        """
        with named as materialized (
            select tag, (select id from tagrel.tags where spelling = tagrel.spelling(tag)) as tag_id
            from (select distinct tag from staged) tags
        ), described as materialized (
            select key, case when v.image_id is not null then array[i.id] else array(
                select part.id from tagrel.images part join tagrel.vectors on image_id = part.id
                where part.file_id = i.id and feature_set_id = :id order by 1) end as pictures
            from tagrel.images i left join tagrel.vectors v on v.image_id = i.id and v.feature_set_id = :id
            where key in (select key from matched))
        select i.id as image_id, tag, n.tag_id, relevant, pictures, exists (
            select from tagrel.evidence e
            where (e.tag_id, e.source) = (n.tag_id, 'judgment') and e.image_id = any (pictures || i.id)) as judged
        from staged join matched using (image) join named n using (tag) join tagrel.images i using (key)
        join described using (key)
        where cardinality(pictures) > 0 order by line
        """,
        id=set_id,
    )


def merge(db: Connection, kind: str) -> int:
    """Add the matched rows that the table lacks, and return how many. Clicks and judgments have their own modules."""
    run(
        db,
        f"""
        update tagrel.images i set owner = given.owner
        from (select key, max(owner) as owner from {_MATCHED} and owner is not null group by key) given
        where i.key = given.key and i.owner is distinct from given.owner
        """,
    )
    return run(db, _MERGES[kind])

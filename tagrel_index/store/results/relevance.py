"""tagrel.relevance: how well tags fit images."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.database.connection import column, pairs, rows


class ImageTag(NamedTuple):
    tag: str
    rank: int | None
    probability: float | None
    score: float | None
    user_tagged: bool
    judgment: bool | None
    suspect: bool
    suggestion: str | None


def of_image(db: Connection, key: str, also: Sequence[str] = ()) -> list[ImageTag]:
    """One image's annotations, owner tags and judgments: annotations first, by rank."""
    return rows(
        db,
        ImageTag,
        """
        with owned as (select distinct tagrel.spelling(tag) as tag from tagrel.user_tags where image_key = :key),
        annotated as (select tag, rank from tagrel.annotations where image_key = :key),
        scored as (select * from tagrel.relevance where image_key = :key),
        doubted as (select tag, probability, suggestion from tagrel.suspect_tags where image_key = :key)
        select tag, a.rank, coalesce(d.probability, r.probability) as probability, r.score,
            o.tag is not null as user_tagged, r.judgment, d.tag is not null as suspect, d.suggestion
        from (
            table owned union select tag from annotated union select tag from scored where judgment is not null
            union select tagrel.spelling(unnest(cast(:also as text[])))) shown
        left join owned o using (tag) left join annotated a using (tag)
        left join scored r using (tag) left join doubted d using (tag)
        order by a.rank nulls last, probability desc nulls last, tag
        """,
        key=key,
        also=list(also),
    )


def likeliest_tags(db: Connection, key: str, limit: int) -> list[str]:
    sql = """
        select tag from tagrel.relevance join tagrel._active_models using (tag)
        where image_key = :key and visual order by probability desc limit :limit
    """
    return column(db, sql, key=key, limit=limit)


def covers(db: Connection, tags: Sequence[str]) -> dict[str, list[str]]:
    """The keys of each tag's best few images."""
    sql = """
        select tag, array(select image_key from tagrel.search(array[tag], max_rows => 4))
        from tagrel._active_models where tag = any (cast(:tags as text[]))
    """
    return pairs(db, sql, tags=list(tags))

"""tagrel.image_tags and tagrel.relevance: which tags an image shows, and how well they fit."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.database.connection import column, pairs, rows, stream


class ImageTag(NamedTuple):
    tag: str
    rank: int | None
    probability: float | None
    score: float | None
    user_tagged: bool
    judgment: bool | None
    suspect: bool
    suggestion: str | None
    shown: bool


def of_image(db: Connection, key: str, also: Sequence[str] = ()) -> list[ImageTag]:
    """One image's annotations, owner tags and judgments: annotations first, by rank."""
    return rows(
        db, ImageTag, "select * from tagrel._tags_of_image(:key, cast(:also as text[]))", key=key, also=list(also)
    )


def likeliest_tags(db: Connection, key: str, others: int) -> list[str]:
    """The tags that a model says the image shows, and the likeliest few of the others."""
    sql = """
        select tag from (
            select tag, shown, row_number() over (partition by shown order by probability desc) as place
            from tagrel._answers where image_key = :key and visual and source = 'model' and not user_tagged) ranked
        where shown or place <= :others
    """
    return column(db, sql, key=key, others=others)


def overruled(db: Connection, image_ids: Sequence[int], tags: Sequence[str]) -> dict[tuple[int, str], float]:
    """The probabilities of the pairs that reviewers may have changed, by image and by the tag as it was asked."""
    sql = """
        select image_id, word, a.probability
        from unnest(cast(:tags as text[])) word join tagrel._active_models m on m.name = tagrel._name(word),
            tagrel._people p, tagrel._pair(p, m.name, m.entry_id) a
        where image_id = any (array(
            select id from tagrel.images i
            where id = any (:ids) and exists (select from tagrel._judged_images where image_key = i.key)))
          and a.probability is not null
    """
    found = stream(db, lambda *row: row, sql, ids=list(image_ids), tags=list(tags))
    return {(image, tag): probability for image, tag, probability in found}


def covers(db: Connection, tags: Sequence[str]) -> dict[str, list[str]]:
    """The keys of each tag's best few images."""
    sql = """
        select tag, array(select image_key from tagrel.search(array[tag], max_rows => 4))
        from tagrel._active_models where tag = any (cast(:tags as text[]))
    """
    return pairs(db, sql, tags=list(tags))

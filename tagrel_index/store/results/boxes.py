"""tagrel.tag_boxes: where in a picture a tag is seen."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.audits.audit_records import IS_CERTIFIED
from tagrel_index.store.database.connection import rows, stream


class TagBox(NamedTuple):
    image_key: str
    tag: str
    xmin: float
    ymin: float
    xmax: float
    ymax: float
    drawn: bool
    """Whether a reviewer drew it. Otherwise a model found it."""


class Place(NamedTuple):
    image_key: str
    tag: str
    box: list[float]
    drawn: bool


def listed(
    db: Connection,
    keys: Sequence[str] | None = None,
    tag: str | None = None,
    only_certified: bool = False,
    limit: int | None = None,
    offset: int = 0,
) -> Iterator[TagBox]:
    """The boxes of annotations. None stands for every image, and for every tag."""
    sql = f"""
        select {", ".join(TagBox._fields)} from tagrel.tag_boxes
        where (:keys is null or image_key = any (cast(:keys as text[])))
          and (:tag is null or tagrel.normalize_tag(tag) = (select tagrel._name(:tag)))
          and {IS_CERTIFIED if only_certified else "true"}
        order by image_key, tag limit :limit offset :offset
    """
    return stream(db, TagBox, sql, keys=keys and list(keys), tag=tag, limit=limit, offset=offset)


def of_pairs(db: Connection, pairs: Collection[tuple[str, str]]) -> dict[tuple[str, str], Place]:
    """For (image key, tag) pairs, annotations or not. Those that have no place are left out."""
    sql = """
        select key as image_key, tag, place.* from unnest(cast(:keys as text[]), cast(:tags as text[])) asked (key, tag)
        join tagrel._images i using (key), lateral (
            select box, drawn from tagrel._places
            where image_id = i.id and name = (select tagrel._name(tag)) order by drawn desc limit 1) place
    """
    found = rows(db, Place, sql, keys=[key for key, _ in pairs], tags=[tag for _, tag in pairs]) if pairs else []
    return {(place.image_key, place.tag): place for place in found}

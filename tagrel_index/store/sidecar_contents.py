"""What each image's sidecar is to hold."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.database import stream


class Sidecar(NamedTuple):
    uri: str | None
    content: list[str] | dict[str, float] | None


_PER_IMAGE = {
    "annotations": """
        select image_key, array_agg(tag order by rank) as content from tagrel.annotations a
        where not exists (
            select from tagrel._owner_tags u join tagrel.files f using (image_key)
            where u.image_key = a.image_key and u.tag = any (f.keywords) and u.name = tagrel.normalize_tag(a.tag))
        group by image_key
    """,
    "suspects": "select image_key, array_agg(tag order by tag) as content from tagrel.suspect_tags group by image_key",
    "scores": """
        select image_key, jsonb_object_agg(tag, round(probability::numeric, 4)) as content from tagrel.relevance
        where tag in (select tagrel.spelling(unnest(cast(:tags as text[])))) group by image_key
    """,
    "nothing": "select null::text as image_key, null as content",
}


def by_image(db: Connection, what: str, tags: Sequence[str]) -> Iterator[Sidecar]:
    """One for every image. Annotations that are keywords of the file already are left out."""
    contents = f"left join ({_PER_IMAGE[what]}) c on c.image_key = i.key"
    return stream(db, Sidecar, f"select uri, c.content from tagrel.images i {contents} order by key", tags=list(tags))

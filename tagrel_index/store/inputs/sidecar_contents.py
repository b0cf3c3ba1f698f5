"""What each image's sidecar is to hold."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.audits.audit_records import IS_CERTIFIED
from tagrel_index.store.database.connection import stream


class Sidecar(NamedTuple):
    key: str
    uri: str | None
    content: Any  # a list of tags, or the probability or the box of each; None with nothing to write
    encoding: str | None  # the encoding that was given for the metadata in its folder
    list_separator: str | None  # likewise
    rejected: list[str]  # the tags that its sidecar was last seen to reject


_NO_KEYWORD_YET = """
    select image_key, array_agg(tag order by rank) as content from tagrel.annotations a
    where {condition} and not exists (
        select from tagrel._owner_tags u join tagrel.files f using (image_key)
        where u.image_key = a.image_key and u.tag = any (f.keywords) and u.name = tagrel.normalize_tag(a.tag))
    group by image_key
"""
_BOXES = """
    select image_key, jsonb_object_agg(tag, array[xmin, ymin, xmax, ymax]) as content from tagrel.tag_boxes
    where {condition}
      and not exists (select from tagrel.images where file_id = image_id)  -- its picture is only a contact sheet
    group by image_key
"""
_CERTIFIED_IN_A_PART = """
    (image_key, tag) in (select relative_key, tag from tagrel.certified join tagrel._relatives on key = image_key)
"""
_PER_IMAGE = {
    "annotations": _NO_KEYWORD_YET.format(condition="true"),
    "certified": _NO_KEYWORD_YET.format(condition=f"({IS_CERTIFIED} or {_CERTIFIED_IN_A_PART})"),
    "boxes": _BOXES.format(condition="true"),
    "certified boxes": _BOXES.format(condition=IS_CERTIFIED),
    "suspects": "select image_key, array_agg(tag order by tag) as content from tagrel.suspect_tags group by image_key",
    "scores": """
        select image_key, jsonb_object_agg(tag, round(probability::numeric, 4)) as content from tagrel.relevance
        where tag in (select tagrel.spelling(unnest(cast(:tags as text[])))) group by image_key
    """,
    "nothing": "select null::text as image_key, null as content",
}


def by_image(db: Connection, what: str, tags: Sequence[str]) -> Iterator[Sidecar]:
    """One for every image but pages and scenes, whose file speaks for them.

    Annotations that are keywords of the file already are left out.
    """
    sql = f"""
        select key, uri, c.content, r.encoding, r.list_separator,
            array(select tag from tagrel.sidecar_rejections where image_key = i.key)
        from tagrel.images i left join ({_PER_IMAGE[what]}) c on c.image_key = i.key
        left join tagrel.files f on f.image_key = i.key left join tagrel.roots r on r.name = f.folder
        where i.file_id is null order by key
    """
    return stream(db, Sidecar, sql, tags=list(tags))

"""tagrel.files: what is remembered of each imported file, so that a second run does only what changed."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.database.connection import rows, run


@dataclass(frozen=True)
class FileUpdate:
    key: str
    uri: str | None
    content: bytes | None
    stamp: str
    keyword_stamp: str
    keywords: list[str] | None  # None keeps those that were read before
    owner: str | None
    captions: list[str] | None = None  # likewise


class KnownFile(NamedTuple):
    key: str
    uri: str | None
    copied: bool
    stamp: str
    keyword_stamp: str
    keywords: list[str]
    id: int
    digest: memoryview | None
    preview_length: int  # 0 for a file that was never described


def known(db: Connection, folder: str) -> dict[str, KnownFile]:
    found = rows(
        db,
        KnownFile,
        """
        select key, uri, content is not null as copied, stamp, keyword_stamp, keywords, i.id, digest,
            coalesce(octet_length(preview), 0) as preview_length
        from tagrel.files f join tagrel.images i on i.key = f.image_key
        left join tagrel.descriptions d on d.image_id = i.id where folder = :folder
        """,
        folder=folder,
    )
    return {row.key: row for row in found}


def write(db: Connection, folder: str, updates: Sequence[FileUpdate]) -> None:
    run(db, "drop table if exists pg_temp.seen")
    run(
        db,
        """
        create temp table seen (
            key text, uri text, content bytea, stamp text, keyword_stamp text, keywords text[], owner text,
            captions text[])
        on commit drop
        """,
    )
    cursor = db.connection.cursor()
    values = b",".join(cursor.mogrify("%s", (astuple(update),)) for update in updates)
    cursor.execute(b"insert into seen values " + values)
    # The trigger on tagrel.images cannot see a file change under an unchanged location.
    run(
        db,
        """
        select tagrel._enqueue('describe', array(
            select i.id from seen s join tagrel.files f on f.image_key = s.key join tagrel.images i using (key)
            where s.stamp <> f.stamp order by i.id))
        """,
    )
    run(
        db,
        """
        insert into tagrel.images as i (key, uri, content, owner) select key, uri, content, owner from seen order by key
        on conflict (key) do update
        set uri = excluded.uri, content = excluded.content, owner = coalesce(excluded.owner, i.owner)
        where (i.uri, i.content, i.owner)
            is distinct from (excluded.uri, excluded.content, coalesce(excluded.owner, i.owner))
        """,
    )
    run(
        db,
        """
        delete from tagrel.user_tags u using seen s, tagrel.files f
        where f.image_key = s.key and u.image_key = s.key and u.tag = any (f.keywords) and u.tag <> all (s.keywords)
          and s.keywords is not null and not tagrel._is_given_elsewhere('file', s.key, 'tag', u.tag)
        """,
    )
    # Only what is new to the file is added, so that an owner tag which was deleted here does not come back.
    run(
        db,
        """
        insert into tagrel.user_tags (image_key, tag, position)
        select key, tag, place
        from seen s left join tagrel.files f on f.image_key = s.key, unnest(s.keywords) with ordinality k (tag, place)
        where tag <> all (coalesce(f.keywords, '{}')) on conflict do nothing
        """,
    )
    _write_captions(db)
    run(
        db,
        """
        insert into tagrel.files (image_key, folder, stamp, keyword_stamp, keywords, captions)
        select key, :folder, s.stamp, s.keyword_stamp, coalesce(s.keywords, f.keywords, '{}'),
            coalesce(s.captions, f.captions, '{}')
        from seen s left join tagrel.files f on f.image_key = s.key
        on conflict (image_key) do update set folder = excluded.folder, stamp = excluded.stamp,
            keyword_stamp = excluded.keyword_stamp, keywords = excluded.keywords, captions = excluded.captions
        """,
        folder=folder,
    )


def _write_captions(db: Connection) -> None:
    """Captions follow the rule of keywords: those that have left the file are deleted, and only new ones are added."""
    run(
        db,
        """
        delete from tagrel.captions c using seen s, tagrel.files f
        where f.image_key = s.key and c.image_key = s.key and c.text = any (f.captions) and c.text <> all (s.captions)
          and s.captions is not null and not tagrel._is_given_elsewhere('file', s.key, 'caption', c.text)
        """,
    )
    run(
        db,
        """
        insert into tagrel.captions (image_key, text)
        select key, given from seen s left join tagrel.files f on f.image_key = s.key, unnest(s.captions) given
        where given <> all (coalesce(f.captions, '{}'))
          and not exists (select from tagrel.captions c where c.image_key = s.key and c.text = given)
        """,
    )

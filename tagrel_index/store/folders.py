"""Imported folders, and what is remembered of each file so that a second run does only what changed."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import astuple, dataclass

from sqlalchemy import Connection

from tagrel_index.store.database import Row, column, rows, run, value


@dataclass(frozen=True)
class FileUpdate:
    key: str
    uri: str | None
    content: bytes | None
    stamp: str
    keyword_stamp: str
    keywords: list[str] | None  # None keeps those that were read before
    owner: str | None


def name_of(db: Connection, location: str) -> str | None:
    found: str | None = value(db, "select name from tagrel.roots where location = :location", location=location)
    return found


def location_of(db: Connection, name: str) -> str | None:
    found: str | None = value(db, "select location from tagrel.roots where name = :name", name=name)
    return found


def register(db: Connection, name: str, location: str) -> None:
    run(db, "delete from tagrel.roots where name = :name and location <> :location", name=name, location=location)
    run(
        db,
        """
        insert into tagrel.roots as r values (:location, :name)
        on conflict (location) do update set name = :name where r.name is null
        """,
        name=name,
        location=location,
    )


def remove_folder(db: Connection, location: str) -> bool:
    """Remove an imported folder and its images; False if there is none at this location."""
    name = value(db, "delete from tagrel.roots where location = :location returning name", location=location)
    if name is not None:
        remove(db, known_files(db, name))
    return name is not None


def allow(db: Connection, locations: Collection[str]) -> None:
    run(db, "select tagrel.allow_root(place) from unnest(cast(:places as text[])) place", places=list(locations))


def disallow(db: Connection, location: str) -> bool:
    return run(db, "delete from tagrel.roots where location = :location", location=location) > 0


def roots(db: Connection) -> Sequence[Row]:
    return rows(db, "select location, name from tagrel.roots order by 1")


def known_files(db: Connection, folder: str) -> dict[str, Row]:
    found = rows(
        db,
        """
        select key, uri, content is not null as copied, stamp, keyword_stamp, keywords, digest,
            i.id, octet_length(preview) as preview_length
        from tagrel.files f join tagrel.images i on i.key = f.image_key
        left join tagrel.descriptions d on d.image_id = i.id where folder = :folder
        """,
        folder=folder,
    )
    return {row.key: row for row in found}


def taken(db: Connection, keys: Collection[str]) -> set[str]:
    return set(column(db, "select key from tagrel.images where key = any (:keys)", keys=list(keys)))


def rename(db: Connection, new_keys: Mapping[str, str]) -> None:
    run(
        db,
        """
        update tagrel.images set key = new from unnest(cast(:old as text[]), cast(:new as text[])) moved (old, new)
        where key = old
        """,
        old=list(new_keys),
        new=list(new_keys.values()),
    )


def remove(db: Connection, keys: Collection[str]) -> None:
    run(db, "delete from tagrel.images where key = any (:keys)", keys=list(keys))


def write(db: Connection, folder: str, updates: Sequence[FileUpdate]) -> None:
    run(db, "drop table if exists pg_temp.seen")
    run(
        db,
        """
        create temp table seen (
            key text, uri text, content bytea, stamp text, keyword_stamp text, keywords text[], owner text)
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
          and s.keywords is not null
        """,
    )
    run(
        db,
        """
        insert into tagrel.user_tags (image_key, tag, position)
        select key, tag, place from seen, unnest(keywords) with ordinality k (tag, place) on conflict do nothing
        """,
    )
    run(
        db,
        """
        insert into tagrel.files
        select key, :folder, s.stamp, s.keyword_stamp, coalesce(s.keywords, f.keywords, '{}')
        from seen s left join tagrel.files f on f.image_key = s.key
        on conflict (image_key) do update set folder = excluded.folder, stamp = excluded.stamp,
            keyword_stamp = excluded.keyword_stamp, keywords = excluded.keywords
        """,
        folder=folder,
    )


def retry_failed(db: Connection, folder: str) -> None:
    """Try again the files that could not be opened: a disk may be back, or a permission given."""
    run(
        db,
        """
        select tagrel.retry_failures(image_key) from tagrel.failures join tagrel.files using (image_key)
        where folder = :folder and (error like 'cannot read %' or error like '% is outside the allowed roots%')
        """,
        folder=folder,
    )


def judgment_counts(db: Connection, keys: Collection[str]) -> dict[str, int]:
    """For those of the images that have any."""
    counts = "select image_key, count(*) as judgments from tagrel.judgments where image_key = any (:keys) group by 1"
    return {row.image_key: row.judgments for row in rows(db, counts, keys=list(keys))}


def pass_judgments_to_copies(db: Connection, keys: Collection[str]) -> None:
    """Hand the judgments of images that are about to go to a file with the same picture, if one stays.

    A photo that was copied, indexed and only then deleted from its old place was moved all the same.
    """
    run(
        db,
        """
        with leaving as materialized (
            select i.key, d.preview from tagrel.images i join tagrel.descriptions d on d.image_id = i.id
            where i.key = any (:keys) and exists (select from tagrel.judgments j where j.image_key = i.key)
        ), alike as materialized (  -- comparing lengths reads no preview
            select leaving.key, leaving.preview, d.image_id, d.preview as other
            from leaving join tagrel.descriptions d on octet_length(d.preview) = octet_length(leaving.preview)
        ), heirs as (
            select distinct on (alike.key) alike.key, i.key as heir
            from alike join tagrel.images i on i.id = alike.image_id join tagrel.files f on f.image_key = i.key
            where preview = other and i.key <> all (:keys) order by alike.key, i.id desc)
        update tagrel.judgments j set image_key = heir from heirs where j.image_key = heirs.key
        """,
        keys=list(keys),
    )

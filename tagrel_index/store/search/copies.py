"""tagrel.fingerprints and tagrel.duplicates: which images are copies of each other."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from tagrel_index.store.database.binary_copy import read_arrays
from tagrel_index.store.database.connection import column, pairs, rows, run, value

CHUNK = 20_000


class Unmatched(NamedTuple):
    image_id: int
    digest: memoryview | None


class Group(NamedTuple):
    group_id: int
    images: list[str]


def renew(db: Connection, image_ids: Collection[int]) -> None:
    """These images have new previews, or none any more. They leave their groups, and are compared afresh."""
    if image_ids:
        run(
            db,
            """
            delete from tagrel.fingerprints where image_id = any (:ids);
            with added as (
                insert into tagrel.fingerprints
                select image_id from tagrel.descriptions where image_id = any (:ids) and preview is not null
                returning 1)
            select tagrel._enqueue('match') from added limit 1
            """,
            ids=list(image_ids),
        )


def unmatched(db: Connection, limit: int) -> list[Unmatched]:
    sql = """
        select image_id, (select digest from tagrel.descriptions d where d.image_id = f.image_id)
        from tagrel.fingerprints f where fingerprint is null order by image_id limit :limit
    """
    return rows(db, Unmatched, sql, limit=limit)


def stored(db: Connection, size: int) -> Iterator[tuple[NDArray[np.int64], NDArray[np.uint8]]]:
    """Every fingerprint with its image's id, a chunk at a time."""
    sql = """
        select image_id, fingerprint from tagrel.fingerprints
        where image_id > %(after)s and length(fingerprint) = %(size)s order by image_id limit %(limit)s
    """
    kinds, after = {"image_id": ">i8", "fingerprint": ("u1", (size,))}, 0
    while len(found := read_arrays(db, sql, kinds, after=after, size=size, limit=CHUNK)):
        yield found["image_id"].astype(np.int64), found["fingerprint"]
        after = int(found["image_id"][-1])


def write(db: Connection, images: Collection[Unmatched], fingerprints: Mapping[int, bytes]) -> set[int]:
    """Returns the images that were written: those whose pixels are still the same, and that nobody is deleting.

    One without a fingerprint gets an empty one, which matches nothing.
    """
    sql = """
        with free as (
            select f.image_id, new.fingerprint
            from unnest(cast(:ids as bigint[]), cast(:digests as bytea[]), cast(:fingerprints as bytea[]))
                new (image_id, digest, fingerprint)
            join tagrel.fingerprints f using (image_id) join tagrel.descriptions d using (image_id)
            where d.digest is not distinct from new.digest for no key update of f skip locked)
        update tagrel.fingerprints f set fingerprint = free.fingerprint from free where f.image_id = free.image_id
        returning f.image_id
    """
    ids = [image.image_id for image in images]
    digests = [image.digest for image in images]
    return set(column(db, sql, ids=ids, digests=digests, fingerprints=[fingerprints.get(image, b"") for image in ids]))


def join(db: Connection, image_id: int, other_id: int) -> list[int]:
    """Put two images, with their copies, into one group. Returns the images whose group changed."""
    both = [image_id, other_id]
    groups = column(db, "select group_id from tagrel.fingerprints where image_id = any (:ids) order by 1", ids=both)
    if len(groups) < len(both):
        return []
    kept, given_up = groups
    sql = """
        update tagrel.fingerprints set group_id = :kept where image_id = any (array(
            select image_id from tagrel.fingerprints
            where (image_id = any (:ids) or group_id = :given_up) and group_id is distinct from :kept
              and fingerprint is not null
            for no key update skip locked))
        returning image_id
    """
    kept = kept or value(db, "select nextval('tagrel.copy_groups')")
    return column(db, sql, ids=both, kept=kept, given_up=given_up if given_up != kept else None)


def twin_files(db: Connection, image_ids: Collection[int]) -> dict[int, int]:
    """For the files that are or have one of these images, another file whose parts are all copies of theirs."""
    # A blank part is passed over. One that is in no group, or has no fingerprint yet, makes its file unlike any other.
    groups = """array(
        select coalesce(group_id, -id) from tagrel.images part left join tagrel.fingerprints on image_id = id
        where part.file_id = {file} and fingerprint is distinct from '' order by 1)"""
    sql = f"""
        with own as materialized (
            select file, {groups.format(file="file")} as groups
            from (select distinct coalesce(file_id, id) from tagrel.images where id = any (:ids)) files (file))
        select file, min(twin) from own, lateral (
            select distinct file_id from tagrel.fingerprints join tagrel.images on id = image_id
            -- The newest group is the least likely to be that of a common cover sheet.
            where group_id = groups[cardinality(groups)] and file_id <> file
        ) others (twin)
        where groups[1] > 0 and groups = {groups.format(file="twin")} group by file
    """
    return pairs(db, sql, ids=list(image_ids))


def groups_of(db: Connection, image_ids: Collection[int]) -> dict[int, int]:
    sql = "select image_id, group_id from tagrel.fingerprints where group_id is not null and image_id = any (:ids)"
    return pairs(db, sql, ids=list(image_ids))


def listed(db: Connection, key: str | None = None, limit: int | None = None, offset: int = 0) -> list[Group]:
    """All groups, or that of one image."""
    sql = """
        select group_id, array_agg(image_key order by image_key) as images from tagrel.duplicates
        where :key is null or group_id = (select group_id from tagrel.duplicates where image_key = :key)
        group by group_id order by group_id limit :limit offset :offset
    """
    return rows(db, Group, sql, key=key, limit=limit, offset=offset)

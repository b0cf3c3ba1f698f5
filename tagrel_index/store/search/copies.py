"""tagrel.fingerprints and tagrel.duplicates: which images are copies of each other."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from tagrel_index.store.database.binary_copy import read_arrays
from tagrel_index.store.database.connection import column, lock, pairs, rows, run, value

CHUNK = 20_000


class Unmatched(NamedTuple):
    image_id: int
    digest: memoryview | None


class Group(NamedTuple):
    group_id: int
    images: list[str]


class Separated(NamedTuple):
    image: str
    others: list[str]
    """The images that it is no copy of."""


class Spare(NamedTuple):
    """A copy that would be removed, with what people gave it."""

    image: str
    owner_tags: int
    judgments: int
    returns: bool
    """Whether it comes from a folder or an attached table, which would bring it back."""
    emptied_item: str | None
    """Its item, if that would be left without a picture."""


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
    lock(db, "copies")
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
    """Put two images, with their copies, into one group, unless a person has set two of them apart.

    Returns the images whose group changed.
    """
    both = [image_id, other_id]
    groups = column(db, "select group_id from tagrel.fingerprints where image_id = any (:ids) order by 1", ids=both)
    if len(groups) < len(both):
        return []
    kept, given_up = groups
    is_refused = """
        with members as (
            select image_id from tagrel.fingerprints
            where image_id = any (:ids) or group_id = any (cast(:groups as bigint[])))
        select exists (select from tagrel.non_copies where image_id in (table members) and other_id in (table members))
    """
    if value(db, is_refused, ids=both, groups=groups):
        return []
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


def set_apart(db: Connection, image_ids: Collection[int]) -> set[frozenset[int]]:
    """The pairs with one of these images that a person has said are no copies."""
    sql = "select array[image_id, other_id] from tagrel.non_copies where image_id = any (:ids) or other_id = any (:ids)"
    return set(map(frozenset, column(db, sql, ids=list(image_ids))))


def is_matching(db: Connection) -> bool:
    """Whether some images have yet to be compared with the others."""
    return bool(value(db, "select exists (select from tagrel.jobs where kind = 'match')"))


def exist(db: Connection) -> bool:
    return bool(value(db, "select exists (table tagrel.duplicates)"))


def counted(db: Connection) -> tuple[int, int]:
    """How many groups there are, and how many images in them."""
    groups, images = value(db, "select array[count(distinct group_id), count(*)] from tagrel.duplicates")
    return groups, images


def listed(db: Connection, key: str | None = None, limit: int | None = None, offset: int = 0) -> list[Group]:
    """All groups, or that of one image."""
    sql = """
        select group_id, array_agg(image_key order by image_key) as images from tagrel.duplicates
        where :key is null or group_id = (select group_id from tagrel.duplicates where image_key = :key)
        group by group_id order by group_id limit :limit offset :offset
    """
    return rows(db, Group, sql, key=key, limit=limit, offset=offset)


def separate(db: Connection, keys: Collection[str], apart: bool = True) -> None:
    run(db, "select tagrel.separate_images(cast(:keys as text[]), :apart)", keys=list(keys), apart=apart)


def separated(db: Connection, limit: int | None = None, offset: int = 0) -> list[Separated]:
    sql = """
        select image_key as image, array_agg(other_key order by other_key) as others from tagrel.separated_images
        group by 1 order by 1 limit :limit offset :offset
    """
    return rows(db, Separated, sql, limit=limit, offset=offset)


def spare(db: Connection, kept: str) -> list[Spare]:
    """The copies that would go if only this image were kept."""
    sql = """
        select key as image, (select count(*) from tagrel.user_tags where image_key = key) as owner_tags,
            (select count(*) from tagrel.judgments join tagrel.images judged on judged.key = image_key
             where judged.id = i.id or judged.file_id = i.id) as judgments,
            exists (select from tagrel.files where image_key = key)
                or exists (select from tagrel.attached_images where image_key = key) as returns,
            case when not exists (
                select from tagrel.images other where other.item = i.item and other.key <> all (leaving)
            ) then item end as emptied_item
        from tagrel._spare_copies(:kept, null) leaving join tagrel.images i on key = any (leaving) order by key
    """
    return rows(db, Spare, sql, kept=kept)


def keep(db: Connection, kept: str, removed: list[str] | None = None) -> int:
    """Remove these copies of an image, or all of them. Returns how many went."""
    return int(value(db, "select tagrel.keep_copy(:kept, cast(:removed as text[]))", kept=kept, removed=removed))

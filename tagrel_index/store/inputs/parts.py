"""The rows of tagrel.images that are pages and scenes. 14_parts.sql says how they follow their file."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.errors import InputError
from tagrel_index.limits import MAX_KEY_BYTES
from tagrel_index.store.database.connection import column, first, pairs, rows, run, value
from tagrel_index.store.database.locks import hold_free
from tagrel_index.store.inputs import descriptions


class StoredPart(NamedTuple):
    id: int
    fragment: str
    digest: memoryview | None
    """Of its preview."""
    is_spoken_of: bool
    """Whether a person has judged or tagged it."""


class File(NamedTuple):
    key: str
    parts: list[str]
    """Their keys, in order."""


def of_file(db: Connection, file_id: int) -> list[StoredPart]:
    sql = """
        select id, split_part(key, '#', -1) as fragment, digest,
            exists (select from tagrel.judgments where image_key = key)
                or exists (select from tagrel.user_tags where image_key = key) as is_spoken_of
        from tagrel.images left join tagrel.descriptions on image_id = id where file_id = :id order by id
    """
    return rows(db, StoredPart, sql, id=file_id)


def file_around(db: Connection, image_id: int) -> File | None:
    """The file that this image is, or is a part of. None if it is a picture on its own."""
    sql = r"""
        select f.key, array_agg(p.key order by substring(p.key from '=(\d+\.?\d*)$')::numeric) as parts
        from tagrel.images f join tagrel.images p on p.file_id = f.id
        where f.id = (select coalesce(file_id, id) from tagrel.images where id = :id) group by f.id
    """
    return first(db, File, sql, id=image_id)


def by_file(db: Connection, file_ids: Collection[int]) -> dict[int, list[int]]:
    """The parts of those of the images that have any, all in the order of their ids."""
    sql = """
        select file_id, array_agg(id order by id) from tagrel.images where file_id = any (cast(:ids as bigint[]))
        group by 1 order by 1
    """
    return pairs(db, sql, ids=list(file_ids))


def files_between(db: Connection, first_image: int, last_image: int) -> list[int]:
    """The described images between two ids that have parts."""
    sql = """
        select file_id from tagrel.images where file_id between :first and :last group by 1
        having (select true from tagrel.descriptions where image_id = file_id)
    """
    return column(db, sql, first=first_image, last=last_image)


def files_of(db: Connection, image_ids: Collection[int]) -> dict[int, int]:
    """The file of those of the images that are parts."""
    sql = "select id, file_id from tagrel.images where id = any (cast(:ids as bigint[])) and file_id is not null"
    return pairs(db, sql, ids=list(image_ids))


def damage(db: Connection, part_id: int) -> str | None:
    found: str | None = value(db, "select damage from tagrel.descriptions where image_id = :id", id=part_id)
    return found


def hold(db: Connection, file_id: int) -> bool:
    """Keep others from changing a file's row and its parts. False if someone has locked any of them."""
    own, by_id = by_file(db, [file_id]).get(file_id, []), "select id from tagrel.images where id = any (:ids)"
    held = hold_free(db, by_id, "for share", [file_id]), hold_free(db, by_id, "for update", own)
    return not any(each.locked for each in (*held, descriptions.hold(db, own)))


def check_keys(db: Connection, file_id: int, fragments: Sequence[str]) -> None:
    """Raise InputError unless the file's parts can have their keys. A row with no picture may become a part."""
    key = value(db, "select key from tagrel.images where id = :id", id=file_id)
    keys = [f"{key}#{fragment}" for fragment in fragments]
    if any(len(own.encode()) > MAX_KEY_BYTES for own in keys):
        raise InputError(f"the keys of its pages or scenes would have more than {MAX_KEY_BYTES:,} bytes")
    sql = "select min(key) from tagrel.images where key = any (:keys) and (uri is not null or content is not null)"
    if keys and (taken := value(db, sql, keys=keys)):
        raise InputError(f"another image has the key {taken!r}, which one of its pages or scenes needs")


def arrange(db: Connection, file_id: int, staying: Mapping[int, str], fragments: Sequence[str]) -> dict[str, int]:
    """Give a file these parts, and return their ids. Those in `staying` get its fragments, and the others go."""
    run(
        db,
        "delete from tagrel.images where file_id = :id and id <> all (cast(:kept as bigint[]))",
        id=file_id,
        kept=list(staying),
    )
    renaming = """
        update tagrel.images p set key = f.key || '#' || {fragment}
        from tagrel.images f, unnest(cast(:ids as bigint[]), cast(:fragments as text[])) new (id, fragment)
        where f.id = p.file_id and p.id = new.id and p.key <> f.key || '#' || new.fragment
    """
    for fragment in ("p.id", "new.fragment"):  # two pages may swap places, so each first leaves its own
        run(db, renaming.format(fragment=fragment), ids=list(staying), fragments=list(staying.values()))
    adding = """
        insert into tagrel.images (key, file_id, owner, item)
        select f.key || '#' || fragment, f.id, f.owner, tagrel._item_of_parts(f.key, f.item)
        from tagrel.images f, unnest(cast(:fragments as text[])) with ordinality new (fragment, place)
        where f.id = :id order by place
        on conflict (key) do update set file_id = excluded.file_id, owner = excluded.owner, item = excluded.item
    """
    taken = set(staying.values())
    run(db, adding, id=file_id, fragments=[fragment for fragment in fragments if fragment not in taken])
    return pairs(db, "select split_part(key, '#', -1), id from tagrel.images where file_id = :id", id=file_id)


def take_in_only_pages(db: Connection, file_ids: Collection[int]) -> None:
    """A table may have named the first page of a file that turns out to have no others."""
    sql = """
        select tagrel._merge_images(f.key, array[page.key])
        from tagrel.images f join tagrel.images page on page.key = f.key || '#page=1'
        where f.id = any (cast(:ids as bigint[])) and num_nonnulls(page.uri, page.content, page.file_id) = 0
          and not exists (select from tagrel.user_vectors where image_key = page.key)
    """
    run(db, sql, ids=list(file_ids))


def pass_judgments(db: Connection, from_id: int, to_id: int) -> None:
    """Those that were made in a sidecar stay, since a sidecar speaks of its whole file."""
    sql = """
        update tagrel.judgments j set image_key = (select key from tagrel.images where id = :heir)
        where image_key = (select key from tagrel.images where id = :id) and not exists (
            select from tagrel.sidecar_rejections r where r.image_key = j.image_key and r.judgment_id = j.id)
    """
    run(db, sql, id=from_id, heir=to_id)

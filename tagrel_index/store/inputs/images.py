"""tagrel.images, and how each image stands."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Literal, NamedTuple, TypedDict

from sqlalchemy import Connection

from tagrel_index.errors import InputError
from tagrel_index.store.database.connection import column, lock, pairs, rows, run, value
from tagrel_index.store.database.locks import Held, hold_free, lock_stripes

UPLOADS = "uploads/"


class Annotation(TypedDict):
    tag: str
    rank: int
    probability: float


class Image(NamedTuple):
    id: int
    image: str
    """The key."""
    owner: str | None
    item: str | None
    state: Literal["pending", "done", "failed", "waiting"]
    learned: bool
    error: str | None
    annotations: list[Annotation]


class Source(NamedTuple):
    """Where an image's pixels are, and what was made of them before."""

    id: int
    uri: str | None
    has_content: bool
    described: bool
    digest: memoryview | None
    revisions: dict[str, int]
    """Of its vector in each feature set, by the set's id."""
    file_id: int | None
    """For a page or a scene, its file."""
    fragment: str
    """Where it is in that file, such as `page=3`. Empty for any other image."""
    has_parts: bool

    @property
    def has_pixels(self) -> bool:
        return self.has_content or bool(self.uri) or self.file_id is not None

    def revision_in(self, set_id: int) -> int | None:
        return self.revisions.get(str(set_id))


def listed(
    db: Connection, keys: Sequence[str] | None = None, prefix: str = "", limit: int = 100, offset: int = 0
) -> list[Image]:
    """Newest first. Pages and scenes are left out, unless their keys are given or the prefix has a `#`."""
    return rows(
        db,
        Image,
        """
        select * from tagrel._annotated_images(array(
            select id from tagrel._images
            where (cast(:keys as text[]) is null or key = any (cast(:keys as text[]))) and starts_with(key, :prefix)
              and (file_id is null or cast(:keys as text[]) is not null or :prefix like '%#%')
            order by id desc limit :limit offset :offset))
        order by id desc
        """,
        keys=None if keys is None else list(keys),
        prefix=prefix,
        limit=limit,
        offset=offset,
    )


def find(db: Connection, name: str) -> Image:
    """The image with this key or location, or this unambiguous path, stem or id of an item."""
    loosely = r"""
        select key from tagrel.images where uri = :name or right(key, length(:name) + 1) = '/' || normalize(:name, nfc)
        or regexp_replace(key, '^.*/|\.\w{1,5}$', '', 'g') = normalize(:name, nfc) order by key limit 3
    """
    of_item = "select key from tagrel.images where id in (select tagrel._images_of_item(:name)) order by key limit 3"
    found = listed(db, [name]) or listed(db, column(db, loosely, name=name) or column(db, of_item, name=name))
    if not found:
        raise InputError(f"there is no image {name!r}")
    if len(found) > 1:
        candidates = ", ".join(sorted(row.image for row in found))
        raise InputError(f"{name!r} fits several images ({candidates}); give its whole key")
    return found[0]


def keys(db: Connection, ids: Collection[int]) -> dict[int, str]:
    return pairs(db, "select id, key from tagrel._images where id = any (:ids)", ids=list(ids))


def known(db: Connection, keys: Collection[str]) -> set[str]:
    return set(column(db, "select key from tagrel.images where key = any (cast(:keys as text[]))", keys=list(keys)))


def owners(db: Connection, ids: Collection[int]) -> dict[int, str]:
    return pairs(db, "select id, owner from tagrel.images where id = any (:ids) and owner is not null", ids=list(ids))


def items(db: Connection, ids: Collection[int]) -> dict[int, str]:
    return pairs(db, "select id, item from tagrel.images where id = any (:ids) and item is not null", ids=list(ids))


def set_items(db: Connection, items: Mapping[str, str | None]) -> int:
    """By key. Returns how many changed."""
    sql = """
        update tagrel.images i set item = new.item
        from unnest(cast(:keys as text[]), cast(:items as text[])) new (key, item)
        where i.key = new.key and i.item is distinct from new.item
    """
    return run(db, sql, keys=list(items), items=list(items.values()))


def any_outside(db: Connection, prefix: str | None = None) -> bool:
    """Whether there is an image, other than those whose key has this prefix."""
    sql = "select exists (select from tagrel.images where starts_with(key, :prefix) is not true)"
    return bool(value(db, sql, prefix=prefix))


def sources(db: Connection, ids: Collection[int]) -> list[Source]:
    return rows(
        db,
        Source,
        """
        select i.id, i.uri, i.content is not null as has_content, d.image_id is not null as described, d.digest,
            (select coalesce(jsonb_object_agg(feature_set_id, revision), '{}')
             from tagrel.vectors v where v.image_id = i.id) as revisions,
            i.file_id, case when i.file_id is null then '' else split_part(i.key, '#', -1) end as fragment,
            (select true from tagrel.images p where p.file_id = i.id limit 1) is not null as has_parts
        from tagrel.images i left join tagrel.descriptions d on d.image_id = i.id
        where i.id = any (:ids) order by i.id
        """,
        ids=list(ids),
    )


def sample_with_pixels(db: Connection, limit: int) -> list[int]:
    return column(
        db,
        "select id from tagrel.images where num_nonnulls(uri, content) > 0 order by hashint8(id) limit :limit",
        limit=limit,
    )


def content(db: Connection, image_id: int) -> bytes:
    return bytes(value(db, "select content from tagrel.images where id = :id", id=image_id) or b"")


def hold(db: Connection, ids: Collection[int]) -> Held:
    """Keep images from being deleted."""
    return hold_free(db, "select id from tagrel.images where id = any (:ids)", "for key share", ids)


def upload_key(db: Connection, file_name: str, content: bytes) -> str:
    """A key for an upload that was given none. Cameras reuse names, so another picture's key is never taken.

    The digest that tells two pictures apart is a folder, so that both are still found by their file name.
    """
    name = PurePosixPath(file_name.replace("\\", "/")).name or "image"
    plain, apart = f"{UPLOADS}{name}", f"{UPLOADS}{hashlib.sha256(content).hexdigest()[:12]}/{name}"
    lock(db, plain)
    is_taken = known(db, [plain]) and not has_content(db, plain, content)
    return apart if is_taken or known(db, [apart]) else plain


def has_content(db: Connection, key: str, content: bytes) -> bool:
    return bool(value(db, "select content = :new from tagrel.images where key = :key", key=key, new=content))


def add(db: Connection, key: str, content: bytes, tags: Sequence[str], owner: str | None, item: str | None) -> None:
    run(
        db,
        "select tagrel.add_image(:key, null, :content, cast(:tags as text[]), :owner, :item)",
        key=key,
        content=content,
        tags=list(tags),
        owner=owner,
        item=item,
    )


def delete(db: Connection, keys: Collection[str]) -> int:
    return run(db, "delete from tagrel.images where key = any (cast(:keys as text[]))", keys=list(keys))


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


def forget(db: Connection, ids: Collection[int]) -> None:
    """Erase what workers wrote about deleted images while the deletion could not see it."""
    lock_stripes(db, ids, shared=True)
    run(db, "select tagrel._forget(ids), tagrel._resurvey(ids) from cast(:ids as bigint[]) ids", ids=list(ids))

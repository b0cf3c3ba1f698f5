"""tagrel.descriptions: the digest and preview of each image that has been described."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.database.connection import column, pairs, run, value
from tagrel_index.store.database.locks import Held, hold_free


class Description(NamedTuple):
    digest: bytes | None
    preview: bytes | None
    damage: str | None = None
    """Why a page or a scene has no preview."""


def preview(db: Connection, image_id: int) -> bytes | None:
    found = value(db, "select preview from tagrel.descriptions where image_id = :id", id=image_id)
    return None if found is None else bytes(found)


def previews(db: Connection, keys: Collection[str]) -> dict[str, memoryview | None]:
    """Unknown keys are left out."""
    sql = """
        select key, preview from tagrel._images i left join tagrel.descriptions on image_id = i.id
        where key = any (:keys)
    """
    return pairs(db, sql, keys=list(keys))


def write(db: Connection, described: Mapping[int, Description]) -> None:
    run(
        db,
        """
        insert into tagrel.descriptions (image_id, digest, preview, damage) select * from unnest(
            cast(:ids as bigint[]), cast(:digests as bytea[]), cast(:previews as bytea[]), cast(:damages as text[]))
        on conflict (image_id) do update
        set digest = excluded.digest, preview = excluded.preview, damage = excluded.damage
        """,
        ids=list(described),
        digests=[description.digest for description in described.values()],
        previews=[description.preview for description in described.values()],
        damages=[description.damage for description in described.values()],
    )


def hold(db: Connection, ids: Collection[int]) -> Held:
    """Keep others from changing these images' vectors and results, and from deleting the images."""
    return hold_free(db, "select image_id from tagrel.descriptions where image_id = any (:ids)", "for update", ids)


def between(db: Connection, first_image: int, last_image: int) -> list[int]:
    sql = "select image_id from tagrel.descriptions where image_id between :first and :last order by 1"
    return column(db, sql, first=first_image, last=last_image)


def newest(db: Connection) -> int:
    return int(value(db, "select coalesce(max(image_id), 0) from tagrel.descriptions"))

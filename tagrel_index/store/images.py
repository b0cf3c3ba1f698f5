"""Images as the workers read them, and their descriptions."""

from collections.abc import Collection, Sequence

from sqlalchemy import Connection

from tagrel_index.store.database import Row, column, rows, run, value


def sources(db: Connection, ids: Collection[int]) -> Sequence[Row]:
    """Where each image's pixels are, the digest that it was described with, and the sets that describe it."""
    return rows(
        db,
        """
        select i.id, i.uri, i.content is not null as has_content, d.digest,
            array(select feature_set_id from tagrel.vectors v where v.image_id = i.id) as described_in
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


def preview(db: Connection, image_id: int) -> bytes | None:
    found = value(db, "select preview from tagrel.descriptions where image_id = :id", id=image_id)
    return None if found is None else bytes(found)


def roots_among(db: Connection, locations: Collection[str]) -> list[str]:
    return column(db, "select location from tagrel.roots where location = any (:places)", places=list(locations))


def hold(db: Connection, ids: Collection[int]) -> tuple[set[int], set[int]]:
    """Keep images from being deleted. Returns those held, and those that someone else has locked."""
    return _lock_free(db, "select id from tagrel.images where id = any (:ids)", "for key share", ids)


def hold_descriptions(db: Connection, ids: Collection[int]) -> tuple[set[int], set[int]]:
    """Keep others from changing these images' vectors and scores. Returns those held, and those locked."""
    return _lock_free(db, "select image_id from tagrel.descriptions where image_id = any (:ids)", "for update", ids)


def _lock_free(db: Connection, query: str, strength: str, ids: Collection[int]) -> tuple[set[int], set[int]]:
    # Never waiting for a row means never deadlocking with the application.
    held = set(column(db, f"{query} {strength} skip locked", ids=list(ids)))
    return held, set(column(db, query, ids=list(set(ids) - held)))


def write_descriptions(db: Connection, described: Sequence[tuple[int, bytes | None, bytes | None]]) -> None:
    """Store (image id, digest, preview) rows."""
    ids, digests, previews = ([row[field] for row in described] for field in range(3))
    run(
        db,
        """
        insert into tagrel.descriptions
        select * from unnest(cast(:ids as bigint[]), cast(:digests as bytea[]), cast(:previews as bytea[]))
        on conflict (image_id) do update set digest = excluded.digest, preview = excluded.preview
        """,
        ids=ids,
        digests=digests,
        previews=previews,
    )


def erase_derived(db: Connection, ids: Collection[int]) -> None:
    """Remove all that came from these images' old pixels. The survey counts their evidence as changed."""
    if ids:
        run(db, "delete from tagrel.descriptions where image_id = any (:ids)", ids=list(ids))
        run(db, "select tagrel._erase_results(cast(:ids as bigint[]))", ids=list(ids))
        run(db, "select tagrel._resurvey(cast(:ids as bigint[]), new_pixels => true)", ids=list(ids))


def forget(db: Connection, ids: Collection[int]) -> None:
    run(db, "select tagrel._forget(ids), tagrel._resurvey(ids) from cast(:ids as bigint[]) ids", ids=list(ids))


def owners(db: Connection, ids: Collection[int]) -> dict[int, str]:
    found = rows(db, "select id, owner from tagrel.images where id = any (:ids) and owner is not null", ids=list(ids))
    return {row.id: row.owner for row in found}


def any_outside(db: Connection, prefix: str | None = None) -> bool:
    """Whether there is an image, other than those whose key has this prefix."""
    sql = "select exists (select from tagrel.images where starts_with(key, :prefix) is not true)"
    return bool(value(db, sql, prefix=prefix))


def newest_described(db: Connection) -> int:
    return int(value(db, "select coalesce(max(image_id), 0) from tagrel.descriptions"))

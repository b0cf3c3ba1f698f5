"""tagrel.unsurveyed_images: the images whose evidence may have changed since the last survey."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.database.connection import rows, run, value


class Changed(NamedTuple):
    id: int
    key: str | None
    """None once the image is deleted."""
    described: bool
    new_pixels: bool


def mark(db: Connection, image_ids: Collection[int], new_pixels: bool = False) -> None:
    sql = "insert into tagrel.unsurveyed_images select unnest(cast(:ids as bigint[])), :new_pixels"
    run(db, sql, ids=list(image_ids), new_pixels=new_pixels)


def mark_and_survey(db: Connection, image_ids: Collection[int], new_pixels: bool = False) -> None:
    """Mark the images, and queue a survey if any of them has evidence.

    All are marked, because evidence that another transaction is adding just now cannot be seen from here.
    """
    if not image_ids:
        return
    mark(db, image_ids, new_pixels)
    tables = ("user_tags", "clicks", "search_results", "judgments", "captions")
    has_some = " or ".join(f"(select true from tagrel.{table} where image_key = i.key limit 1)" for table in tables)
    run(
        db,
        f"""
        select tagrel._enqueue('survey', delay => interval '1 second')
        where exists (select from tagrel.images i where id = any (:ids) and ({has_some}))
        """,
        ids=list(image_ids),
    )


def take(db: Connection, limit: int) -> tuple[list[Changed], bool]:
    """Remove about `limit` marks. Returns their images, and whether more were waiting."""
    last = value(db, "select image_id from tagrel.unsurveyed_images order by 1 offset :limit limit 1", limit=limit)
    taken = rows(
        db,
        Changed,
        """
        with taken as (delete from tagrel.unsurveyed_images where :last is null or image_id <= :last returning *)
        select image_id as id, (select key from tagrel.images where id = image_id), bool_or(new_pixels) as new_pixels,
            coalesce((select true from tagrel.vectors v where v.image_id = taken.image_id limit 1), (
                select true from tagrel.images part join tagrel.vectors v on v.image_id = part.id
                where part.file_id = taken.image_id limit 1), false) as described
        from taken group by image_id order by image_id
        """,
        last=last,
    )
    return taken, last is not None

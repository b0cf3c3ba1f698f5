"""tagrel.annotations, and tagrel.selections, which holds the models' part of it."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from tagrel_index.store.audits.audit_records import IS_CERTIFIED
from tagrel_index.store.database.binary_copy import write_arrays
from tagrel_index.store.database.connection import rows, run, stream


class Annotation(NamedTuple):
    image_key: str
    tag: str
    rank: int
    probability: float


@dataclass(frozen=True)
class Selections:
    """Chosen pairs, as columns."""

    image_id: NDArray[np.int64]
    tag_id: NDArray[np.int32]
    rank: NDArray[np.int32]


class Overview(NamedTuple):
    annotations: int
    annotated_images: int
    commonest_tag: str | None
    some_image: str | None


def every(db: Connection, only_certified: bool = False) -> Iterator[Annotation]:
    sql = f"""
        select image_key, tag, rank, probability from tagrel.annotations
        where {IS_CERTIFIED if only_certified else "true"} order by image_key, rank
    """
    return stream(db, Annotation, sql)


class Placed(NamedTuple):
    image_id: int
    image_key: str
    uri: str | None
    tag: str
    probability: float
    source: str
    box: list[float] | None
    is_paged: bool
    """Whether it is a page or a scene, or a file that has several."""


def placed(db: Connection, only_certified: bool, with_boxes: bool) -> Iterator[Placed]:
    """Every annotation, image by image, with its image's location and with its box if it has one."""
    sql = f"""
        select a.image_id, image_key, i.uri, tag, a.probability, answer.source,
            case when xmin is not null then array[xmin, ymin, xmax, ymax] end as box,
            i.file_id is not null or exists (select from tagrel.images part where part.file_id = i.id) as is_paged
        from tagrel.annotations a join tagrel.images i on i.id = a.image_id
        join tagrel.image_tags answer using (image_key, tag)
        left join (select * from tagrel.tag_boxes where :with_boxes) boxes using (image_key, tag)
        where {IS_CERTIFIED if only_certified else "true"}
          and not exists (select from tagrel.images where file_id = i.id)  -- its tags are not those of one picture
        order by image_key, rank
    """
    return stream(db, Placed, sql, with_boxes=with_boxes)


def overview(db: Connection, key_prefix: str) -> Overview:
    """`some_image` is an annotated image whose key has the prefix."""
    sql = """
        select count(*) as annotations, count(distinct image_id) as annotated_images,
            mode() within group (order by tag) as commonest_tag,
            min(image_key) filter (where starts_with(image_key, :prefix)) as some_image
        from tagrel.annotations
    """
    return rows(db, Overview, sql, prefix=key_prefix)[0]


def delete(db: Connection, image_ids: Collection[int]) -> None:
    run(db, "delete from tagrel.selections where image_id = any (:images)", images=list(image_ids))


def write(db: Connection, selections: Selections) -> None:
    write_arrays(db, "tagrel.selections", **vars(selections))

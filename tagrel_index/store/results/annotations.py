"""tagrel.annotations, and tagrel.selections, which holds the models' part of it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.audits.audit_records import IS_CERTIFIED
from tagrel_index.store.database.connection import array_literal, pairs, rows, run, stream


class Annotation(NamedTuple):
    image_key: str
    tag: str
    rank: int
    probability: float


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


def chosen(db: Connection, image_ids: Collection[int]) -> dict[int, list[int]]:
    """The ids of the tags that were chosen for each of the images that has any, best first."""
    sql = "select image_id, tag_ids from tagrel.selections where image_id = any (cast(:ids as bigint[]))"
    return pairs(db, sql, ids=array_literal(image_ids))


def write(db: Connection, choices: Mapping[int, Sequence[int]]) -> None:
    if emptied := [image for image, tag_ids in choices.items() if not tag_ids]:
        run(db, "delete from tagrel.selections where image_id = any (:ids)", ids=emptied)
    if filled := {image: array_literal(tag_ids) for image, tag_ids in choices.items() if tag_ids}:
        sql = """
            insert into tagrel.selections
            select id, tags::integer[] from unnest(cast(:ids as bigint[]), string_to_array(:tags, ' ')) given (id, tags)
            on conflict (image_id) do update set tag_ids = excluded.tag_ids
        """
        run(db, sql, ids=array_literal(filled), tags=" ".join(filled.values()))

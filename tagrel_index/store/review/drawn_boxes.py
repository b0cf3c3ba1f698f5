"""The boxes of judgments, and tagrel.moved_boxes, which says where they lie in pictures that were edited since."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.boxes import Box
from tagrel_index.store.database.connection import rows, run


class AsDrawn(NamedTuple):
    judgment_id: int
    image_id: int
    box: list[float]
    drawn_on: memoryview | None
    """A thumbnail of the picture of that time. None if that is still the stored one."""


class Example(NamedTuple):
    image_id: int
    name: str
    box: list[float]


def to_learn_from(db: Connection) -> list[Example]:
    """The boxes that count, oldest first, each also for its tag's ancestors. An audit's answers teach nothing."""
    sql = """
        select image_id, unnest(d.name || r.ancestors) as name, box
        from tagrel._drawn_boxes d left join tagrel.relations r using (name)
        where not tagrel._answers_audit(image_key, d.name) order by judgment_id
    """
    return rows(db, Example, sql)


def as_drawn(db: Connection, image_ids: Collection[int]) -> list[AsDrawn]:
    """Every box on these images. The judgments cannot be withdrawn until the transaction ends."""
    sql = """
        select j.id as judgment_id, i.id as image_id, j.box, m.drawn_on
        from tagrel.images i join tagrel.judgments j on j.image_key = i.key
        left join tagrel.moved_boxes m on m.judgment_id = j.id
        where i.id = any (cast(:ids as bigint[])) and j.box is not null order by j.id for key share of j
    """
    return rows(db, AsDrawn, sql, ids=list(image_ids))


def move(db: Connection, judgment_id: int, drawn_on: bytes, box: Box | None) -> None:
    """None says that the box has no place in today's picture."""
    sql = """
        insert into tagrel.moved_boxes values (:id, :drawn_on, cast(:box as real[]))
        on conflict (judgment_id) do update set box = excluded.box
    """
    run(db, sql, id=judgment_id, drawn_on=drawn_on, box=box and list(box))

"""tagrel.scores: the stored pairs of an image and an entry of a release."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from tagrel_index.store.database.binary_copy import read_arrays, write_arrays
from tagrel_index.store.database.connection import column, run


@dataclass(frozen=True)
class Pairs:
    """Scored pairs, as columns."""

    image_id: NDArray[np.int64]
    entry_id: NDArray[np.int32]
    score: NDArray[np.float32]
    probability: NDArray[np.float32]


def written_pairs(db: Connection, image_ids: Collection[int]) -> NDArray[np.void]:
    """The (image_id, tag_id) pairs that a person wrote or judged. They are stored whatever their probability."""
    return read_arrays(
        db,
        """
        select i.id, t.id from tagrel.images i, lateral (
            select name from tagrel._owner_tags where image_key = i.key
            union all select name from tagrel._all_judgments where image_key = i.key
            offset 0  -- or the planner scans every owner tag
        ) written, tagrel.tags t
        where i.id = any (%(ids)s::bigint[]) and t.name = written.name
        """,
        {"image_id": ">i8", "tag_id": ">i4"},
        ids=list(image_ids),
    )


def images_scored_by(db: Connection, entry_ids: Collection[int], first_image: int, last_image: int) -> set[int]:
    """The images between two ids that any of these entries has stored a score for."""
    sql = """
        select distinct image_id from tagrel.scores
        where image_id between :first and :last and entry_id = any (cast(:entries as integer[]))
    """
    return set(column(db, sql, first=first_image, last=last_image, entries=list(entry_ids)))


def delete(db: Connection, image_ids: Collection[int], keep: Collection[int]) -> None:
    """Delete these images' scores, except those of the entries in `keep`."""
    sql = "delete from tagrel.scores where image_id = any (:images) and entry_id <> all (cast(:keep as integer[]))"
    run(db, sql, images=list(image_ids), keep=list(keep))


def write(db: Connection, scored: Pairs) -> None:
    write_arrays(db, "tagrel.scores", **vars(scored))


def add_missing(db: Connection, scored: Pairs) -> None:
    if len(scored.image_id):
        run(
            db,
            """
            insert into tagrel.scores select * from unnest(
                cast(:image_id as bigint[]), cast(:entry_id as integer[]), cast(:score as real[]),
                cast(:probability as real[]))
            on conflict do nothing
            """,
            **{name: values.tolist() for name, values in vars(scored).items()},
        )

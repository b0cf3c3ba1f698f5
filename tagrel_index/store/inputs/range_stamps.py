"""tagrel._range_stamps: whether a copy of a range's vectors is current. 19_range_stamps.sql has the rules."""

from collections.abc import Collection

import numpy as np
from sqlalchemy import Connection

from tagrel_index.store.database.binary_copy import read_arrays
from tagrel_index.store.database.connection import column, pairs, value
from tagrel_index.store.inputs.vectors import Ids

RANGE_WIDTH = 1024
"""As in tagrel._range_of."""


def of_ranges(db: Connection, set_id: int, numbers: range) -> dict[int, int]:
    """0 for a range that has no vectors."""
    sql = "select range, stamp from tagrel._range_stamps where feature_set_id = :id and range between :first and :last"
    return dict.fromkeys(numbers, 0) | pairs(db, sql, id=set_id, first=numbers[0], last=numbers[-1])


def of_range(db: Connection, set_id: int, number: int) -> int:
    return of_ranges(db, set_id, range(number, number + 1))[number]


def of_set(db: Connection, set_id: int) -> dict[int, int]:
    return pairs(db, "select range, stamp from tagrel._range_stamps where feature_set_id = :id", id=set_id)


def of_whole_set(db: Connection, set_id: int) -> int:
    """It changes when any range's stamp does."""
    return value(db, "select bit_xor(change) from tagrel.stamp_changes where feature_set_id = :id", id=set_id) or 0


def digests(db: Connection, set_id: int, number: int) -> tuple[Ids, Ids]:
    """The range's images that have a vector, in order, and the digests that make up its stamp."""
    found = read_arrays(
        db,
        """
        select image_id, tagrel._vector_digest(image_id, revision) from tagrel.vectors
        where feature_set_id = %(id)s and image_id between %(first)s and %(last)s order by image_id
        """,
        {"image_id": ">i8", "digest": ">i8"},
        id=set_id,
        first=number * RANGE_WIDTH,
        last=(number + 1) * RANGE_WIDTH - 1,
    )
    return found["image_id"].astype(np.int64), found["digest"].astype(np.int64)


def is_last(db: Connection, set_id: int, number: int) -> bool:
    """Whether this is the range that uploads go to."""
    sql = "select coalesce(max(range), 0) <= :number from tagrel.stamp_changes where feature_set_id = :id"
    return bool(value(db, sql, id=set_id, number=number))


def held_by_others(db: Connection, home: str, numbers: Collection[int]) -> set[int]:
    """Those of the ranges that another home holds. While no worker runs there are none."""
    sql = """
        select number from unnest(cast(:numbers as bigint[])) number, tagrel._homes() homes
        where tagrel._holder(number, homes) <> :home
    """
    return set(column(db, sql, home=home, numbers=list(numbers)))

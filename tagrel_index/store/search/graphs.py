"""tagrel.graph: the rows under pgvector's HNSW indexes. 42_likeness.sql says how they are used."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from tagrel_index.arrays import Floats
from tagrel_index.scoring.sketches import unit_rows
from tagrel_index.store.database.binary_copy import write_arrays
from tagrel_index.store.database.connection import call, column, run

_SMALLINT = 21  # PostgreSQL's id of that type


def hold_sets(db: Connection) -> set[int]:
    """The feature sets that have a graph. None of these graphs is dropped before the transaction ends."""
    return set(column(db, "select feature_set_id from tagrel.graphed_sets for key share"))


def remove(db: Connection, image_ids: Collection[int]) -> None:
    run(db, "delete from tagrel.graph where image_id = any (:ids)", ids=list(image_ids))


def add(db: Connection, set_id: int, image_ids: NDArray[np.int64], matrix: Floats) -> None:
    # A binary array begins with its dimensions, whether it has nulls, its type, its length and its first index.
    width = matrix.shape[1]
    units = np.zeros(len(matrix), [("header", ">i4", (5,)), ("numbers", [("size", ">i4"), ("value", ">i2")], (width,))])
    units["header"] = 1, 0, _SMALLINT, width, 1
    units["numbers"]["size"] = 2
    units["numbers"]["value"] = np.rint(unit_rows(matrix) * call(db, "_graph_scale"))
    set_ids = np.full(len(matrix), set_id, np.int32)
    write_arrays(db, "tagrel.graph", image_id=image_ids, feature_set_id=set_ids, unit=units)

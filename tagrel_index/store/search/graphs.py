"""The tables of pgvector's HNSW indexes. 42_likeness.sql says how they are used."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from tagrel_index.arrays import Floats
from tagrel_index.scoring.sketches import unit_rows
from tagrel_index.store.database.binary_copy import write_arrays
from tagrel_index.store.database.connection import run, value


def table(db: Connection, set_id: int) -> str | None:
    found: str | None = value(db, "select tagrel._graph(:id)::text", id=set_id)
    return found


def remove(db: Connection, graph: str, image_ids: Collection[int]) -> None:
    run(db, f"delete from {graph} where image_id = any (:ids)", ids=list(image_ids))


def add(db: Connection, graph: str, image_ids: NDArray[np.int64], matrix: Floats) -> None:
    width = matrix.shape[1]
    halves = np.zeros(len(matrix), [("width", ">i2"), ("unused", ">i2"), ("numbers", ">f2", (width,))])
    halves["width"], halves["numbers"] = width, unit_rows(matrix)
    write_arrays(db, graph, image_id=image_ids, unit=halves)

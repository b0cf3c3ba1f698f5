"""tagrel.user_vectors: the features that a collection brings itself.

27_given_vectors.sql says how tagrel.vectors refers to them.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from tagrel_index.store.database.binary_copy import real_array, reals_of
from tagrel_index.store.database.connection import pairs, rows, value
from tagrel_index.store.inputs.vectors import Vectors


class Given(NamedTuple):
    vector: Vectors | None
    """None if it is not a flat list of numbers."""
    digest: int


def read(db: Connection, ids: Collection[int]) -> dict[int, Given]:
    """The user's vectors for these images."""

    def unpack(id: int, packed: memoryview | None, width: int, digest: int) -> tuple[int, Given]:
        return id, Given(None if packed is None else reals_of(np.frombuffer(packed, real_array(width)))[0], digest)

    sql = """
        select i.id, cardinality(vector) as width, hash_array_extended(vector, 0) as digest,
            case when array_ndims(vector) = 1 then
                case when array_position(vector, null) is null then array_send(vector) end end as packed
        from tagrel.images i join tagrel.user_vectors v on v.image_key = i.key where i.id = any (:ids) order by i.id
    """
    return dict(rows(db, unpack, sql, ids=list(ids)))


def settle(db: Connection, ids: Collection[int]) -> dict[int, int]:
    """Secure the vectors that the user has replaced, for images that are held. Returns the present ones' digests."""
    return pairs(db, "select * from tagrel._settle_replaced_vectors(cast(:ids as bigint[]))", ids=list(ids))


def exist(db: Connection) -> bool:
    return bool(value(db, "select exists (select from tagrel.user_vectors)"))

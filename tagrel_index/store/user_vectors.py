"""tagrel.user_vectors: the features that a collection brings itself."""

from collections.abc import Collection

import numpy as np
from sqlalchemy import Connection

from tagrel_index.store.database import pairs, value
from tagrel_index.store.vectors import Vectors


def read(db: Connection, ids: Collection[int]) -> dict[int, Vectors | None]:
    """The user's vectors for these images; None for one that is not a flat list of numbers."""
    found = pairs(
        db,
        """
        select i.id, case when array_ndims(vector) = 1 then
            case when array_position(vector, null) is null then array_send(vector) end end as packed
        from tagrel.images i join tagrel.user_vectors v on v.image_key = i.key where i.id = any (:ids) order by i.id
        """,
        ids=list(ids),
    )
    # A 20-byte header, then each number after its length.
    return {
        image: packed and np.frombuffer(packed, ">f4", offset=20)[1::2].astype("<f4") for image, packed in found.items()
    }


def exist(db: Connection) -> bool:
    return bool(value(db, "select exists (select from tagrel.user_vectors)"))

"""tagrel.windows: each image's windows, in the feature sets that have them. A row goes when its vector does."""

from collections.abc import Mapping

import numpy as np
from sqlalchemy import Connection

from tagrel_index.scoring.windows import BITS, COUNT, WINDOWS, Windows
from tagrel_index.store.database.binary_copy import read_arrays, write_arrays
from tagrel_index.store.database.connection import value
from tagrel_index.store.inputs.vectors import Ids

_SIGNS = np.dtype([("length", ">i4"), ("bytes", WINDOWS["signs"])])  # a bit string, as PostgreSQL sends it
_BOXES = np.dtype([("bytes", WINDOWS["boxes"])])
_READ_AT_ONCE = 2000


def write(db: Connection, set_id: int, by_image: Mapping[int, np.void]) -> None:
    """For images whose vectors were just written."""
    if not by_image:
        return
    windows = np.array(list(by_image.values()), dtype=WINDOWS)
    signs, boxes = np.empty(len(windows), _SIGNS), np.empty(len(windows), _BOXES)
    signs["length"], signs["bytes"], boxes["bytes"] = COUNT * BITS, windows["signs"], windows["boxes"]
    write_arrays(
        db,
        "tagrel.windows",
        image_id=np.array(list(by_image), dtype=np.int64),
        feature_set_id=np.full(len(windows), set_id, dtype=np.int32),
        signs=signs,
        boxes=boxes,
    )


def exist(db: Connection, set_id: int) -> bool:
    """Whether the set has windows. Every vector of a set has them or none has, so one vector tells."""
    sql = """
        select exists (
            select from tagrel.windows where feature_set_id = :id and image_id = (
                select image_id from tagrel.vectors where feature_set_id = :id order by hashint8(image_id) limit 1))
    """
    return bool(value(db, sql, id=set_id))


def read(db: Connection, set_id: int, ids: Ids) -> Windows:
    """The windows of these distinct images, in their order. An image that has just been deleted gets blank ones."""
    ids = np.asarray(ids, dtype=np.int64)
    windows = np.zeros(len(ids), WINDOWS)
    for start in range(0, len(ids), _READ_AT_ONCE):
        some = ids[start : start + _READ_AT_ONCE]
        found = read_arrays(
            db,
            """
            select image_id, signs, boxes from tagrel.windows
            where feature_set_id = %(id)s and image_id = any (%(ids)s::bigint[])
            """,
            {"image_id": ">i8", "signs": _SIGNS, "boxes": _BOXES},
            id=set_id,
            ids=some.tolist(),
        )
        _, rows, places = np.intersect1d(some, found["image_id"], return_indices=True)
        for part in ("signs", "boxes"):
            windows[part][start + rows] = found[part]["bytes"][places]
    return windows

"""The sketch columns of tagrel.vectors, and the frame of each feature set that they are drawn in."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from tagrel_index.arrays import Floats
from tagrel_index.scoring.sketches import Frame, sketch
from tagrel_index.store.database.binary_copy import read_arrays, real_array, reals_of, write_arrays
from tagrel_index.store.database.connection import column, run, value


def frame(db: Connection, set_id: int) -> Frame | None:
    width = value(db, "select cardinality(centre) from tagrel.feature_sets where id = :id", id=set_id)
    if not width:
        return None
    sql = "select centre, spread from tagrel.feature_sets where id = %(id)s"
    found = read_arrays(db, sql, dict.fromkeys(Frame._fields, real_array(width)), id=set_id)
    return Frame(reals_of(found["centre"])[0], reals_of(found["spread"])[0])


def fix_frame(db: Connection, set_id: int, fitted: Frame) -> None:
    sql = "update tagrel.feature_sets set centre = :centre, spread = :spread where id = :id and centre is null"
    run(db, sql, id=set_id, centre=fitted.centre.tolist(), spread=fitted.spread.tolist())


def columns(matrix: Floats, drawn_in: Frame) -> dict[str, NDArray[Any]]:
    """The vectors' sketches, for `write_arrays`."""
    planes, sign_size, step, lean = sketch(matrix, drawn_in)
    return {
        "signs": _bit_strings(planes[:, 0]),
        "details": _bit_strings(planes[:, 1:].reshape(len(matrix), -1)),
        "sign_size": sign_size,
        "step": step,
        "lean": lean,
    }


def _bit_string(bits: int) -> np.dtype[np.void]:
    return np.dtype([("length", ">i4"), ("bytes", "u1", ((bits + 7) // 8,))])


def _bit_strings(bits: NDArray[np.uint8]) -> NDArray[np.void]:
    strings = np.empty(len(bits), _bit_string(bits.shape[1]))
    strings["length"], strings["bytes"] = bits.shape[1], np.packbits(bits, axis=1)
    return strings


def hold_missing(db: Connection, set_id: int, limit: int) -> list[int]:
    """Lock some vectors that have no sketch. One that is locked already is being replaced or deleted."""
    sql = """
        select image_id from tagrel.vectors where feature_set_id = :id and signs is null
        limit :limit for no key update skip locked
    """
    return column(db, sql, id=set_id, limit=limit)


def add(db: Connection, set_id: int, ids: NDArray[np.int64], matrix: Floats, drawn_in: Frame) -> None:
    run(
        db,
        """
        create temp table sketched on commit drop as
        select image_id, signs, details, sign_size, step, lean from tagrel.vectors limit 0
        """,
    )
    write_arrays(db, "sketched", image_id=ids, **columns(matrix, drawn_in))
    run(
        db,
        """
        update tagrel.vectors v
        set (signs, details, sign_size, step, lean) = (s.signs, s.details, s.sign_size, s.step, s.lean)
        from sketched s where v.image_id = s.image_id and v.feature_set_id = :id and v.image_id = any (:ids)
        """,
        id=set_id,
        ids=ids.tolist(),
    )

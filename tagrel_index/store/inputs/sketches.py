"""The sketch columns of tagrel.vectors, and the frame of each feature set that they are drawn in."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from tagrel_index.arrays import Floats
from tagrel_index.scoring.sketches import BITS, Frame, Rounded, by_levels, by_signs, sketch
from tagrel_index.store.database.binary_copy import read_arrays, real_array, reals_of, write_arrays
from tagrel_index.store.database.connection import column, run, value
from tagrel_index.store.inputs.feature_sets import StoredSet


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
    planes, sign_size, step, lean, length = sketch(matrix, drawn_in)
    return {
        "signs": _bit_strings(planes[:, 0]),
        "details": _bit_strings(planes[:, 1:].reshape(len(matrix), -1)),
        "sign_size": sign_size,
        "step": step,
        "lean": lean,
        "length": length,
    }


def _bit_string(bits: int) -> np.dtype[np.void]:
    return np.dtype([("length", ">i4"), ("bytes", "u1", ((bits + 7) // 8,))])


def _bit_strings(bits: NDArray[np.uint8]) -> NDArray[np.void]:
    strings = np.empty(len(bits), _bit_string(bits.shape[1]))
    strings["length"], strings["bytes"] = bits.shape[1], np.packbits(bits, axis=1)
    return strings


def read_signs(db: Connection, stored: StoredSet, first: int, last: int) -> tuple[NDArray[np.int64], Rounded]:
    """The images between two ids that have a sketch, and what its first bits say."""
    ids, planes, sign_size, step, length = _read(
        db, stored, 1, "between %(first)s and %(last)s", first=first, last=last
    )
    return ids, by_signs(planes[:, 0], sign_size, step, length)


def read_levels(db: Connection, stored: StoredSet, ids: NDArray[np.int64]) -> tuple[NDArray[np.int64], Rounded]:
    """Those of the images that have a sketch, and what all its bits say."""
    found, planes, _, step, length = _read(db, stored, BITS, "= any (%(ids)s::bigint[])", ids=ids.tolist())
    return found, by_levels(planes, step, length)


def _read(
    db: Connection, stored: StoredSet, planes: int, which: str, **parameters: object
) -> tuple[NDArray[np.int64], NDArray[np.uint8], Floats, Floats, Floats]:
    width = stored.width or 1
    found = read_arrays(
        db,
        f"""
        select image_id, {"signs" if planes == 1 else "signs || details"}, sign_size, step, length from tagrel.vectors
        where feature_set_id = %(id)s and signs is not null and image_id {which}
        """,
        {"image_id": ">i8", "bits": _bit_string(planes * width), "sign_size": ">f4", "step": ">f4", "length": ">f4"},
        id=stored.id,
        **parameters,
    )
    bits = np.unpackbits(found["bits"]["bytes"], axis=1, count=planes * width).reshape(len(found), planes, width)
    sign_size, step, length = (found[name].astype(np.float32) for name in ("sign_size", "step", "length"))
    return found["image_id"].astype(np.int64), bits, sign_size, step, length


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
        select image_id, signs, details, sign_size, step, lean, length from tagrel.vectors limit 0
        """,
    )
    write_arrays(db, "sketched", image_id=ids, **columns(matrix, drawn_in))
    run(
        db,
        """
        update tagrel.vectors v
        set (signs, details, sign_size, step, lean, length)
            = (s.signs, s.details, s.sign_size, s.step, s.lean, s.length)
        from sketched s where v.image_id = s.image_id and v.feature_set_id = :id and v.image_id = any (:ids)
        """,
        id=set_id,
        ids=ids.tolist(),
    )

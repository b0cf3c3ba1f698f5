"""tagrel.vectors: each image's vector in each feature set."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from tagrel_index.store.database.binary_copy import read_arrays, real_array, reals_of, write_arrays
from tagrel_index.store.database.connection import column, run, value
from tagrel_index.store.inputs import sketches
from tagrel_index.store.inputs.feature_sets import StoredSet

Ids = NDArray[np.int64]
Vectors = NDArray[np.float32]


def revision_of(vector: Vectors) -> int:
    """A digest, by which a changed vector is known."""
    digest = hashlib.blake2b(vector.astype("<f4").tobytes(), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


def write(db: Connection, set_id: int, vectors: Mapping[int, Vectors], given: bool = False) -> None:
    """`given` says that they are the images' present rows of tagrel.user_vectors, and so need no copy."""
    if not vectors:
        return
    ids, matrix = list(vectors), np.array(list(vectors.values()), dtype="<f4")
    _delete(db, set_id, ids)
    frame = sketches.frame(db, set_id)
    write_arrays(
        db,
        "tagrel.vectors",
        image_id=np.array(ids, dtype=np.int64),
        feature_set_id=np.full(len(ids), set_id, dtype=np.int32),
        revision=np.array([revision_of(vector) for vector in matrix], dtype=np.int64),
        **({} if given else {"vector": matrix.view(f"V{matrix[0].nbytes}")[:, 0]}),
        **(sketches.columns(matrix, frame) if frame else {}),
    )
    mention_change(db, ids)


def drop_former(db: Connection, set_id: int, ids: Collection[int]) -> None:
    """Say that the user's present vectors are the ones that this set holds for these images."""
    sql = """
        update tagrel.vectors set former = null
        where feature_set_id = :id and image_id = any (cast(:ids as bigint[])) and former is not null
    """
    run(db, sql, id=set_id, ids=list(ids))


def delete(db: Connection, set_id: int, ids: Collection[int]) -> None:
    if ids:
        _delete(db, set_id, ids)
        mention_change(db, ids)


def _delete(db: Connection, set_id: int, ids: Collection[int]) -> None:
    run(db, "delete from tagrel.vectors where feature_set_id = :id and image_id = any (:ids)", id=set_id, ids=list(ids))


def mention_change(db: Connection, ids: Collection[int]) -> None:
    """Queue what keeps the search by likeness up to date."""
    run(db, "select tagrel._follow_vectors(cast(:ids as bigint[]))", ids=list(ids))


def read(db: Connection, stored: StoredSet, ids: Sequence[int] | Ids) -> tuple[Ids, Vectors]:
    """Those of the images that have a vector, in order of id, and their vectors."""
    width, asked = stored.width or 1, np.asarray(ids, dtype=np.int64)
    chosen = "feature_set_id = %(id)s and image_id = any (%(ids)s::bigint[]) order by image_id"
    own = read_arrays(
        db,
        f"select image_id, vector from tagrel.vectors where vector is not null and {chosen}",
        {"image_id": ">i8", "vector": ("<f4", (width,))},
        id=stored.id,
        ids=asked.tolist(),
    )
    found, matrix = own["image_id"].astype(np.int64), np.array(own["vector"], dtype=np.float32)
    if not stored.from_user:
        return found, matrix
    # The user's vectors have copies of their own only if they were stored under schema revision 0001.
    given = read_arrays(
        db,
        f"select image_id, numbers from tagrel._given_vectors where {chosen}",
        {"image_id": ">i8", "numbers": real_array(width)},
        id=stored.id,
        ids=np.setdiff1d(asked, found).tolist(),
    )
    found, matrix = np.r_[found, given["image_id"]], np.vstack([matrix, reals_of(given["numbers"])])
    order = np.argsort(found)
    return found[order], matrix[order]


def shuffled(db: Connection, set_id: int, limit: int | None = None) -> tuple[Ids, Ids]:
    """The ids and revisions of the first images of a fixed shuffle, in order of id."""
    found = read_arrays(
        db,
        """
        select * from (
            select image_id, revision from tagrel.vectors where feature_set_id = %(id)s
            order by hashint8(image_id) limit %(limit)s) chosen
        order by image_id
        """,
        {"image_id": ">i8", "revision": ">i8"},
        id=set_id,
        limit=limit,
    )
    return found["image_id"].astype(np.int64), found["revision"].astype(np.int64)


def population(db: Connection, set_id: int) -> int:
    """How many images the set describes. Past 5,000 it is estimated, to about 1.5%, from how far those reach."""
    sql = """
        select case when count(*) < 5000 then count(*) else count(*) * 2 ^ 32 / (max(place) + 2 ^ 31) end from (
            select hashint8(image_id) as place from tagrel.vectors where feature_set_id = :id order by 1 limit 5000) v
    """
    return int(value(db, sql, id=set_id))


def absent(db: Connection, set_id: int, ids: NDArray[np.integer[Any]]) -> list[int]:
    """Those of the images that have no vector in the set."""
    sql = """
        select id from unnest(cast(:ids as bigint[])) id
        where (select true from tagrel.vectors where image_id = id and feature_set_id = :set) is null
    """
    return column(db, sql, ids=ids.tolist(), set=set_id)

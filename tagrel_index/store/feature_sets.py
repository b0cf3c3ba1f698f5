"""Feature sets, and the vectors of images and names in each."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from tagrel_index.store.copying import read_arrays, write_arrays
from tagrel_index.store.database import Row, rows, run, value

Ids = NDArray[np.int64]
Vectors = NDArray[np.float32]


@dataclass(frozen=True)
class StoredSet:
    id: int
    token: str
    name: str
    identity: str
    state: Literal["active", "building"]
    width: int | None

    @property
    def from_user(self) -> bool:
        return is_from_user(self.name)


def is_from_user(name: str) -> bool:
    return name.partition(":")[0] == "vectors"


def all_sets(db: Connection) -> list[StoredSet]:
    """The active set, then the one being built."""
    found = rows(db, "select id, token::text, name, identity, state, width from tagrel.feature_sets order by state")
    return [StoredSet(*row) for row in found]


def active(db: Connection) -> StoredSet | None:
    return next(iter(all_sets(db)), None)


def target(db: Connection) -> StoredSet | None:
    """The set that training uses: the one being built, or else the active one."""
    return next(reversed(all_sets(db)), None)


def create(db: Connection, name: str, identity: str, state: str) -> None:
    run(
        db,
        """
        insert into tagrel.feature_sets (name, identity, state) values (:name, :identity, :state)
        on conflict (state) do nothing
        """,
        name=name,
        identity=identity,
        state=state,
    )
    # With no model to run, an image takes a fiftieth of the time.
    run(db, "update tagrel.job_kinds set batch = :size where kind = 'describe'", size=256 if is_from_user(name) else 16)


def rename(db: Connection, set_id: int, name: str) -> None:
    run(db, "update tagrel.feature_sets set name = :name where id = :id and name <> :name", id=set_id, name=name)


def drop(db: Connection, set_id: int) -> None:
    """Remove a set with its vectors, models and scores."""
    for table in ("scores", "held_out_scores"):
        run(
            db,
            f"delete from tagrel.{table} where model_id in (select id from tagrel.models where feature_set_id = :id)",
            id=set_id,
        )
    only_here = "select image_id from tagrel.vectors group by image_id having bool_and(feature_set_id = :id)"
    run(db, f"select tagrel._resurvey(array({only_here}))", id=set_id)
    run(db, "delete from tagrel.feature_sets where id = :id", id=set_id)


def activate(db: Connection, set_id: int) -> None:
    run(db, "update tagrel.feature_sets set state = 'active' where id = :id", id=set_id)


def fitted(db: Connection, set_id: int, part: Literal["codebook", "grid"]) -> bytes | None:
    found = value(db, f"select {part} from tagrel.feature_sets where id = :id", id=set_id)
    return None if found is None else bytes(found)


def fix(db: Connection, set_id: int, part: Literal["codebook", "grid", "width"], to: bytes | int) -> Any:
    """Set a part for good, and return it. When two workers race, the first one wins."""
    sql = f"update tagrel.feature_sets set {part} = coalesce({part}, :to) where id = :id returning {part}"
    return value(db, sql, id=set_id, to=to)


def write_vectors(db: Connection, set_id: int, vectors: Mapping[int, Vectors]) -> None:
    if not vectors:
        return
    ids, matrix = list(vectors), np.array(list(vectors.values()), dtype="<f4")
    digests = b"".join(hashlib.blake2b(vector.tobytes(), digest_size=8).digest() for vector in matrix)
    delete_vectors(db, set_id, ids)
    write_arrays(
        db,
        "tagrel.vectors",
        image_id=np.array(ids, dtype=np.int64),
        feature_set_id=np.full(len(ids), set_id, dtype=np.int32),
        revision=np.frombuffer(digests, "<i8"),
        vector=matrix.view(f"V{matrix[0].nbytes}")[:, 0],
    )


def delete_vectors(db: Connection, set_id: int, ids: Collection[int]) -> None:
    run(db, "delete from tagrel.vectors where feature_set_id = :id and image_id = any (:ids)", id=set_id, ids=list(ids))


def read_vectors(db: Connection, stored: StoredSet, ids: Sequence[int] | Ids) -> tuple[Ids, Vectors]:
    """Those of the images that have a vector, in order of id, and their vectors."""
    found = read_arrays(
        db,
        """
        select image_id, vector from tagrel.vectors
        where feature_set_id = %(id)s and image_id = any (%(ids)s::bigint[]) order by image_id
        """,
        {"image_id": ">i8", "vector": ("<f4", (stored.width or 1,))},
        id=stored.id,
        ids=np.asarray(ids).tolist(),
    )
    return found["image_id"].astype(np.int64), np.array(found["vector"], dtype=np.float32)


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
    [(count, reach)] = rows(
        db,
        """
        select count(*), max(place) from (
            select hashint8(image_id) as place from tagrel.vectors where feature_set_id = :id order by 1 limit 5000) v
        """,
        id=set_id,
    )
    return int(count if count < 5000 else count * 2**32 / (reach + 2**31))


def unnamed(db: Connection, set_id: int, tag_ids: Collection[int]) -> Sequence[Row]:
    """(id, phrase, with_scene) for those of the tags whose name vectors are not stored yet."""
    return rows(
        db,
        """
        select * from (
            select id, coalesce(description, name) as phrase, requested or examples > 0 as with_scene
            from tagrel.tags where id = any (:ids) and wanted) t
        where not exists (
            select from tagrel.name_vectors n
            where n.feature_set_id = :id and n.phrase = t.phrase and (n.scene is not null or not t.with_scene))
        order by id
        """,
        id=set_id,
        ids=list(tag_ids),
    )


def write_names(db: Connection, set_id: int, names: Mapping[str, Vectors], scenes: Mapping[str, Vectors]) -> None:
    run(
        db,
        """
        insert into tagrel.name_vectors as n
        select :id, * from unnest(cast(:phrases as text[]), cast(:vectors as bytea[]), cast(:scenes as bytea[]))
        on conflict (feature_set_id, phrase) do update set scene = coalesce(excluded.scene, n.scene)
        """,
        id=set_id,
        phrases=list(names),
        vectors=[vector.astype("<f4").tobytes() for vector in names.values()],
        scenes=[scenes[phrase].astype("<f4").tobytes() if phrase in scenes else None for phrase in names],
    )


def read_names(
    db: Connection, set_id: int, phrases: Sequence[str], part: Literal["vector", "scene"] = "vector"
) -> dict[str, Vectors]:
    found = rows(
        db,
        f"select phrase, {part} from tagrel.name_vectors where feature_set_id = :id and phrase = any (:phrases)",
        id=set_id,
        phrases=list(phrases),
    )
    return {phrase: np.frombuffer(packed, "<f4") for phrase, packed in found if packed}


def user_vectors(db: Connection, ids: Collection[int]) -> dict[int, Vectors | None]:
    """The user's vectors for these images; None for one that is not a flat list of numbers."""
    found = rows(
        db,
        """
        select i.id, case when array_ndims(vector) = 1 then
            case when array_position(vector, null) is null then array_send(vector) end end as packed
        from tagrel.images i join tagrel.user_vectors v on v.image_key = i.key where i.id = any (:ids) order by i.id
        """,
        ids=list(ids),
    )
    # A 20-byte header, then each number after its length.
    return {row.id: row.packed and np.frombuffer(row.packed, ">f4", offset=20)[1::2].astype("<f4") for row in found}


def any_user_vectors(db: Connection) -> bool:
    return bool(value(db, "select exists (select from tagrel.user_vectors)"))

"""tagrel.name_vectors: the text vectors of tags' names and descriptions."""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
from sqlalchemy import Connection

from tagrel_index.evidence.words import ENGLISH
from tagrel_index.store.database.connection import pairs, rows, run
from tagrel_index.store.inputs.vectors import Vectors


class Unnamed(NamedTuple):
    tag_id: int
    phrase: str
    with_scene: bool


def missing(db: Connection, set_id: int, tag_ids: Collection[int]) -> list[Unnamed]:
    """Those of the tags that are wanted, and whose vectors are not stored yet, or are for another language."""
    return rows(
        db,
        Unnamed,
        """
        select * from (
            select tag_id, phrase,
                requested or examples > 0 and (term_id is null or examples >= min_examples) as with_scene
            from tagrel._tags t join tagrel.tag_surveys on tag_id = t.id, tagrel._settings
            where wanted and tag_id = any (cast(:ids as integer[]))) t
        where not exists (
            select from tagrel.name_vectors n
            where n.feature_set_id = :id and n.phrase = t.phrase and (
                not t.with_scene
                or n.scene is not null
                    and to_jsonb(n.scene_language) = (select value from tagrel.settings where name = 'language')))
        order by tag_id
        """,
        id=set_id,
        ids=list(tag_ids),
    )


def write(
    db: Connection, set_id: int, names: Mapping[str, Vectors], scenes: Mapping[str, Vectors], language: str = ENGLISH
) -> None:
    run(
        db,
        """
        insert into tagrel.name_vectors
        select :id, *, :language
        from unnest(cast(:phrases as text[]), cast(:vectors as bytea[]), cast(:scenes as bytea[]))
        on conflict (feature_set_id, phrase) do update set scene = excluded.scene, scene_language = :language
        where excluded.scene is not null
        """,
        language=language,
        id=set_id,
        phrases=list(names),
        vectors=[vector.astype("<f4").tobytes() for vector in names.values()],
        scenes=[scenes[phrase].astype("<f4").tobytes() if phrase in scenes else None for phrase in names],
    )


def read(
    db: Connection, set_id: int, phrases: Sequence[str], part: Literal["vector", "scene"] = "vector"
) -> dict[str, Vectors]:
    found = pairs(
        db,
        f"select phrase, {part} from tagrel.name_vectors where feature_set_id = :id and phrase = any (:phrases)",
        id=set_id,
        phrases=list(phrases),
    )
    return {phrase: np.frombuffer(packed, "<f4") for phrase, packed in found.items() if packed}

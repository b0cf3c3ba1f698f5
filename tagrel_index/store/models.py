"""Model versions and their way from training to service. The states are explained with the table."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from tagrel_index.scoring.model import TagModel
from tagrel_index.store.copying import write_arrays
from tagrel_index.store.database import Row, lock, rows, run, value


@dataclass(frozen=True)
class Version:
    """A training's outcome, with images as ids."""

    model: TagModel
    positives: list[int]
    hard_negatives: list[int]
    held_out_ids: NDArray[np.int64]
    held_out_scores: NDArray[np.float32]
    held_out_probabilities: NDArray[np.float32]
    incumbent_quality: float | None
    rejected: bool


def add(db: Connection, tag_id: int, set_id: int, version: Version) -> None:
    if not version.rejected:
        run(db, "update tagrel.models set state = 'retired' where tag_id = :tag and state = 'new'", tag=tag_id)
    model = version.model
    model_id = value(
        db,
        """
        insert into tagrel.models (
            tag_id, version, feature_set_id, state, visual, name_only, quality, incumbent_quality, source_weights,
            details, positives, hard_negatives, blob)
        select :tag, coalesce(max(version), 0) + 1, :set, :state, :visual, :name_only, :quality, :incumbent_quality,
            :weights, :details, cast(:positives as bigint[]), cast(:hard_negatives as bigint[]), :blob
        from tagrel.models where tag_id = :tag returning id
        """,
        tag=tag_id,
        set=set_id,
        state="rejected" if version.rejected else "new",
        visual=bool(model.visual),
        name_only=bool(model.name_only),
        quality=None if model.quality is None else float(model.quality),
        incumbent_quality=version.incumbent_quality,
        weights=json.dumps(model.source_weights),
        details=json.dumps(model.details),
        positives=version.positives,
        hard_negatives=version.hard_negatives,
        blob=model.to_bytes(),
    )
    write_arrays(
        db,
        "tagrel.held_out_scores",
        image_id=version.held_out_ids,
        model_id=np.full(len(version.held_out_ids), model_id, dtype=np.int32),
        score=version.held_out_scores,
        probability=version.held_out_probabilities,
    )


def live(db: Connection, set_id: int) -> Sequence[Row]:
    """The models that images are scored against, in a stable order."""
    return rows(
        db,
        """
        select id, tag_id, state = 'active' as active, octet_length(blob) as bytes from tagrel.models
        where feature_set_id = :id and state in ('staging', 'staged', 'active') and not damaged order by id
        """,
        id=set_id,
    )


def keep_from_switching(db: Connection) -> None:
    """Until this transaction ends, no model becomes or stops being active."""
    lock(db, "switch", shared=True)


def active_for(db: Connection, tag: str) -> Row | None:
    """The active model of a tag, by any of its spellings."""
    found = rows(
        db,
        """
        select m.id, m.tag_id, a.name, a.tag, m.feature_set_id, m.details, m.quality, m.damaged, m.positives,
            m.source_weights, t.examples
        from tagrel._active_models a join tagrel.models m on m.id = a.model_id join tagrel.tags t on t.id = a.tag_id
        where a.tag = tagrel.spelling(:tag)
        """,
        tag=tag,
    )
    return next(iter(found), None)


def blobs(db: Connection, ids: Collection[int]) -> dict[int, memoryview]:
    found = rows(db, "select id, blob from tagrel.models where id = any (:ids)", ids=list(ids))
    return {row.id: row.blob for row in found}


def with_held_out(
    db: Connection, model_id: int, image_ids: NDArray[np.int64], values: NDArray[Any], field: str = "score"
) -> NDArray[Any]:
    """A model's scores (or probabilities), with the cross-fitted ones for the images that it learned from."""
    found = rows(db, "select * from tagrel.held_out_scores where model_id = :id", id=model_id)
    seen = {row.image_id: getattr(row, field) for row in found}
    return np.array([seen.get(image, own) for image, own in zip(image_ids.tolist(), values, strict=True)], np.float32)


def version_of(db: Connection, tag: str, number: int, set_id: int) -> Row | None:
    found = rows(
        db,
        """
        select m.* from tagrel.models m join tagrel.tags t on t.id = m.tag_id
        where t.spelling = tagrel.spelling(:tag) and version = :number and feature_set_id = :id
        """,
        tag=tag,
        number=number,
        id=set_id,
    )
    return next(iter(found), None)


def mark_damaged(db: Connection, model_id: int) -> None:
    """Stop using a model, and train its tag again. Its stored scores stay until the new one replaces them."""
    run(
        db,
        """
        with marked as (update tagrel.models set damaged = true where id = :id and not damaged returning tag_id)
        select tagrel._retrain(array[tag_id]) from marked
        """,
        id=model_id,
    )


def begin_staging(db: Connection, set_id: int) -> None:
    """From here on new images are scored against these models too, so that the re-scoring misses none."""
    run(
        db,
        """
        update tagrel.models m set state = 'staging' where state = 'new' and feature_set_id = :id
        and not exists (select from tagrel.models o where o.tag_id = m.tag_id and o.state = 'staging')
        """,
        id=set_id,
    )


def finish_staging(db: Connection) -> bool:
    return run(db, "update tagrel.models set state = 'staged' where state = 'staging'") > 0


def any_in(db: Connection, set_id: int, *states: str) -> bool:
    sql = "select exists (select from tagrel.models where feature_set_id = :id and state = any (:states))"
    return bool(value(db, sql, id=set_id, states=list(states)))


def switch(db: Connection) -> None:
    """Activate the staged models, and retire those that they replace or whose tag has no use for one."""
    unused = "tag_id in (select id from tagrel.tags where not wanted or obstacle is not null)"
    pending = f"select exists (select from tagrel.models where state = 'staged' or (state = 'active' and {unused}))"
    if not value(db, pending):
        return
    lock(db, "switch")
    run(
        db,
        f"""
        update tagrel.models set state = 'retired', settled = false
        where (state in ('active', 'staged') and {unused})
           or (state = 'active' and tag_id in (select tag_id from tagrel.models where state = 'staged'))
        """,
    )
    run(db, "update tagrel.models set state = 'active', settled = false where state = 'staged'")


def settle(db: Connection) -> list[int]:
    """The models that were switched on or off since the last call."""
    return [row.id for row in rows(db, "update tagrel.models set settled = true where not settled returning id")]


def newest_id(db: Connection) -> int:
    return int(value(db, "select coalesce(max(id), 0) from tagrel.models"))

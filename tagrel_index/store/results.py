"""Writing scores and annotations."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from tagrel_index.store.copying import read_arrays, write_arrays
from tagrel_index.store.database import run


@dataclass(frozen=True)
class Pairs:
    """Scored pairs of an image and a model, as columns."""

    image_id: NDArray[np.int64]
    model_id: NDArray[np.int32]
    score: NDArray[np.float32]
    probability: NDArray[np.float32]


def written_pairs(db: Connection, image_ids: Collection[int]) -> NDArray[np.void]:
    """The (image_id, tag_id) pairs that a person wrote or judged. They are stored whatever their probability."""
    return read_arrays(
        db,
        """
        select i.id, t.id from tagrel.images i, lateral (
            select name from tagrel.user_tags where image_key = i.key
            union all select name from tagrel.judgments where image_key = i.key
            offset 0  -- or the planner scans every owner tag
        ) written, tagrel.tags own, tagrel.tags t
        where i.id = any (%(ids)s::bigint[]) and own.name = written.name and t.name = coalesce(own.alias_of, own.name)
        """,
        {"image_id": ">i8", "tag_id": ">i4"},
        ids=list(image_ids),
    )


def delete_scores(db: Connection, image_ids: Collection[int], model_ids: Collection[int]) -> None:
    """Delete these images' scores by these models, and by any model that is no longer in use."""
    run(
        db,
        """
        delete from tagrel.scores where image_id = any (:images) and model_id not in (
            select id from tagrel.models where state in ('staging', 'staged', 'active')
            except select unnest(cast(:models as integer[])))
        """,
        images=list(image_ids),
        models=list(model_ids),
    )


def write_scores(db: Connection, pairs: Pairs) -> None:
    write_arrays(db, "tagrel.scores", **vars(pairs))


def add_missing_scores(db: Connection, pairs: Pairs) -> None:
    run(
        db,
        """
        insert into tagrel.scores select * from unnest(
            cast(:image_id as bigint[]), cast(:model_id as integer[]), cast(:score as real[]),
            cast(:probability as real[]))
        on conflict do nothing
        """,
        **{name: values.tolist() for name, values in vars(pairs).items()},
    )


def delete_annotations(db: Connection, image_ids: Collection[int]) -> None:
    run(db, "delete from tagrel.selections where image_id = any (:images)", images=list(image_ids))


def write_annotations(
    db: Connection,
    image_id: NDArray[np.int64],
    tag_id: NDArray[np.int32],
    rank: NDArray[np.int32],
    probability: NDArray[np.float32],
) -> None:
    write_arrays(db, "tagrel.selections", image_id=image_id, tag_id=tag_id, rank=rank, probability=probability)


def enqueue_annotation(db: Connection, model_ids: Collection[int]) -> None:
    """Queue the annotation of the images that these models have stored a score for."""
    run(
        db,
        """
        select tagrel._enqueue('annotate', array(
            select distinct image_id from tagrel.scores where model_id = any (:models) order by 1))
        """,
        models=list(model_ids),
    )

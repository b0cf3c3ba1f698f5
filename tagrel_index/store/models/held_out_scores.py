"""tagrel.held_out_scores: what a model's images score by the same training done without them."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from tagrel_index.arrays import Floats
from tagrel_index.store.database.binary_copy import write_arrays
from tagrel_index.store.database.connection import pairs, run


@dataclass(frozen=True)
class HeldOut:
    """One model's rows, as columns."""

    image_id: NDArray[np.int64]
    revision: NDArray[np.int64]
    score: NDArray[np.float32]
    probability: NDArray[np.float32]
    odds: NDArray[np.float32]
    """From the picture alone. For a field's value, this is the scale of its stored scores."""


def write(db: Connection, model_id: int, held_out: HeldOut) -> None:
    model_ids = np.full(len(held_out.image_id), model_id, dtype=np.int32)
    write_arrays(db, "tagrel.held_out_scores", model_id=model_ids, **vars(held_out))


def delete(db: Connection, image_ids: Collection[int]) -> None:
    if image_ids:
        run(db, "delete from tagrel.held_out_scores where image_id = any (:ids)", ids=list(image_ids))


def substituted(
    db: Connection,
    model_id: int,
    image_ids: NDArray[np.int64],
    values: Floats,
    field: Literal["score", "probability", "odds"] = "score",
) -> Floats:
    """A model's scores (or probabilities) of these images, with the held-out ones for those that it learned from."""
    sql = f"select image_id, {field} from tagrel._held_out_scores where model_id = :id and {field} is not null"
    seen = pairs(db, sql, id=model_id)
    return np.array([seen.get(image, own) for image, own in zip(image_ids.tolist(), values, strict=True)], np.float32)

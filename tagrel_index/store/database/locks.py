"""Locking images while their results are written. No row is waited for, so an application cannot be deadlocked."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Connection

from tagrel_index.store.database.connection import column, run


class Held(NamedTuple):
    ours: set[int]
    locked: set[int]
    """Those that someone else holds. An image in neither set does not exist."""


def hold_free(db: Connection, query: str, strength: str, ids: Collection[int]) -> Held:
    """Lock those rows of a query for `:ids` that nobody else has locked."""
    ours = set(column(db, f"{query} {strength} skip locked", ids=list(ids)))
    others = list(set(ids) - ours)
    return Held(ours, set(column(db, query, ids=others) if others else ()))


def lock_stripes(db: Connection, ids: Collection[int], shared: bool) -> None:
    """Lock the stripes that hold these images. Jobs for single images share a lock; the job for a range does not."""
    run(db, "select tagrel._lock_images(cast(:ids as bigint[]), :shared)", ids=list(ids), shared=shared)

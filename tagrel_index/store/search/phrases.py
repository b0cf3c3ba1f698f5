"""tagrel.phrases: the phrases that SQL asked to have read."""

from collections.abc import Collection

from sqlalchemy import Connection

from tagrel_index.store.database.connection import pairs, run


def unread(db: Connection, set_id: int, phrase_ids: Collection[int]) -> dict[int, str]:
    sql = """
        select id, phrase from tagrel.phrases
        where id = any (:ids) and feature_set_id = :set and num_nonnulls(direction, refusal) = 0
    """
    return pairs(db, sql, ids=list(phrase_ids), set=set_id)


def answer(db: Connection, phrase_id: int, direction: list[float], window_weights: list[float] | None) -> None:
    sql = "update tagrel.phrases set direction = :direction, window_weights = :weights where id = :id"
    run(db, sql, id=phrase_id, direction=direction, weights=window_weights)


def refuse(db: Connection, phrase_id: int, cause: str) -> None:
    run(db, "update tagrel.phrases set refusal = :cause where id = :id", id=phrase_id, cause=cause)

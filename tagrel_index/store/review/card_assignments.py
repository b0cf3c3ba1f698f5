"""tagrel.dealt_cards: who has which cards of a queue in front of them, so that two people get different ones."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

from sqlalchemy import Connection

from tagrel_index.store.database.connection import lock, run, stream, value

MINUTES_HELD = 5


class Pair(Protocol):
    @property
    def image_key(self) -> str: ...
    @property
    def tag(self) -> str: ...


Card = TypeVar("Card", bound=Pair)


def held_by_others(db: Connection, holder: str) -> int:
    sql = "select count(*) from tagrel.dealt_cards where holder <> :holder and expires_at > now()"
    return int(value(db, sql, holder=holder))


def deal(db: Connection, holder: str, cards: Sequence[Card], limit: int) -> list[Card]:
    """The first cards that nobody else holds. They replace the holder's earlier ones."""
    lock(db, "cards")
    run(db, "delete from tagrel.dealt_cards where holder = :holder or expires_at < now()", holder=holder)
    taken = set(stream(db, lambda *pair: pair, "select image_key, tag from tagrel.dealt_cards"))
    dealt = [card for card in cards if (card.image_key, card.tag) not in taken][:limit]
    run(
        db,
        """
        insert into tagrel.dealt_cards select *, :holder, now() + make_interval(mins => :minutes)
        from unnest(cast(:keys as text[]), cast(:tags as text[]))
        """,
        holder=holder,
        minutes=MINUTES_HELD,
        keys=[card.image_key for card in dealt],
        tags=[card.tag for card in dealt],
    )
    return dealt

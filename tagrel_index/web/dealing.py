"""Giving each person cards of their own."""

from collections.abc import Callable, Sequence

from sqlalchemy import Connection

from tagrel_index.store import dealt_cards
from tagrel_index.store.dealt_cards import Card
from tagrel_index.web.backend import Backend


def deal(
    backend: Backend, holder: str | None, queue: Callable[[Connection, int], Sequence[Card]], limit: int
) -> tuple[Sequence[Card], bool]:
    """Up to `limit` cards of a queue, and whether some were left to other people. No holder gets its first cards."""
    with backend.reading() as db:
        if holder is None:
            return queue(db, limit)[:limit], False
        # Twice the limit, in case someone else is being dealt the same ones at this moment.
        cards = queue(db, 2 * limit + dealt_cards.held_by_others(db, holder))
    with backend.writing() as db:
        dealt = dealt_cards.deal(db, holder, cards, limit)
    return dealt, list(cards[:limit]) != dealt

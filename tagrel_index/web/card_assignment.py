"""Sharing out a queue, so that two reviewers are not asked the same thing. A card is one image with one tag."""

from collections.abc import Callable, Sequence

from sqlalchemy import Connection

from tagrel_index.store.review import card_assignments
from tagrel_index.store.review.card_assignments import Card
from tagrel_index.web.backend import Backend


def deal(
    backend: Backend, holder: str | None, queue: Callable[[Connection, int], Sequence[Card]], limit: int, tab: str = ""
) -> tuple[Sequence[Card], bool]:
    """Reserve up to `limit` cards of a queue for `holder`. Also returns whether some were skipped as other people's.

    With no holder, nothing is reserved or skipped, and the queue's first cards are returned.
    """
    with backend.reading() as db:
        if holder is None:
            return queue(db, limit)[:limit], False
        # Read twice the limit, because somebody else may reserve some of these cards before this request does.
        cards = queue(db, 2 * limit + card_assignments.count_held_by_others(db, holder, tab))
    with backend.writing() as db:
        dealt = card_assignments.deal(db, holder, tab, cards, limit)
    return dealt, list(cards[:limit]) != dealt

"""tagrel.dealt_cards: who has which cards of a queue in front of them, so that two people get different ones.

A page's first request cannot say which browser tab it is for. So its cards are dealt to the person, and the tab claims
them once it has loaded. It then learns which of them another tab of that person has already.
"""

from collections.abc import Collection, Sequence
from typing import Protocol, TypeVar

from sqlalchemy import Connection

from tagrel_index.store.database.connection import lock, run, stream, value

MINUTES_HELD = 5
_IS_OTHERS = "expires_at > now() and (holder <> :holder or (:tab <> '' and tab not in ('', :tab)))"


class Pair(Protocol):
    @property
    def image_key(self) -> str: ...
    @property
    def tag(self) -> str: ...


Card = TypeVar("Card", bound=Pair)


def count_held_by_others(db: Connection, holder: str, tab: str) -> int:
    return int(value(db, f"select count(*) from tagrel.dealt_cards where {_IS_OTHERS}", holder=holder, tab=tab))


def deal(db: Connection, holder: str, tab: str, cards: Sequence[Card], limit: int) -> list[Card]:
    """The first cards that nobody else holds. A tab keeps its earlier cards, since its page still shows them."""
    taken = _held_by_others(db, holder, tab)
    dealt = [card for card in cards if (card.image_key, card.tag) not in taken][:limit]
    if not tab:
        _let_go(db, holder, tab)
    _hold(db, holder, tab, {(card.image_key, card.tag) for card in dealt})
    return dealt


def claim(db: Connection, holder: str, tab: str, cards: Collection[tuple[str, str]]) -> set[tuple[str, str]]:
    """A tab says which cards it shows now. Returns those of them that somebody else holds."""
    taken = _held_by_others(db, holder, tab).intersection(cards)
    _let_go(db, holder, tab)
    _hold(db, holder, tab, set(cards) - taken)
    return taken


def renew(db: Connection, holder: str, tab: str, cards: Collection[tuple[str, str]]) -> None:
    """A tab keeps these of its cards for longer. It gains none, since the request may arrive after the tab has left."""
    lock(db, "cards")
    sql = "select image_key, tag from tagrel.dealt_cards where (holder, tab) = (:holder, :tab)"
    kept = set(stream(db, lambda *pair: pair, sql, holder=holder, tab=tab)).intersection(cards)
    _let_go(db, holder, tab)
    _hold(db, holder, tab, kept)


def leave(db: Connection, holder: str, tab: str) -> None:
    """The cards stay with the person, who may come back to them in any tab."""
    lock(db, "cards")
    run(db, "update tagrel.dealt_cards set tab = '' where (holder, tab) = (:holder, :tab)", holder=holder, tab=tab)


def _held_by_others(db: Connection, holder: str, tab: str) -> set[tuple[str, str]]:
    lock(db, "cards")
    sql = f"select image_key, tag from tagrel.dealt_cards where {_IS_OTHERS}"
    return set(stream(db, lambda *pair: pair, sql, holder=holder, tab=tab))


def _let_go(db: Connection, holder: str, tab: str) -> None:
    sql = "delete from tagrel.dealt_cards where (holder, tab) = (:holder, :tab) or expires_at < now()"
    run(db, sql, holder=holder, tab=tab)


def _hold(db: Connection, holder: str, tab: str, cards: Collection[tuple[str, str]]) -> None:
    sql = """
        with cards as (select * from unnest(cast(:keys as text[]), cast(:tags as text[]))), renewed as (
            delete from tagrel.dealt_cards
            where holder = :holder and tab in ('', :tab) and (image_key, tag) in (table cards))
        insert into tagrel.dealt_cards (image_key, tag, holder, tab, expires_at)
        select *, :holder, :tab, now() + make_interval(mins => :minutes) from cards
    """
    keys, tags = [key for key, _ in cards], [tag for _, tag in cards]
    run(db, sql, holder=holder, tab=tab, minutes=MINUTES_HELD, keys=keys, tags=tags)

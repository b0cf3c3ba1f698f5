"""The one exchange between a grid of cards and the server: it hands in its presses, and learns what is stored."""

from typing import Any

from fastapi import APIRouter
from pydantic import Field
from sqlalchemy import Connection

from tagrel_index.boxes import Box
from tagrel_index.store.inputs import images
from tagrel_index.store.review import card_assignments, card_states, presses
from tagrel_index.store.review.judgments import Answer
from tagrel_index.web import wording
from tagrel_index.web.advice import Link, Refusal
from tagrel_index.web.backend import Shared
from tagrel_index.web.rights import Asking, Right
from tagrel_index.web.shapes import MAX_ROWS, Edges, Key, Name, Posted, Tag, Words

router = APIRouter()


class Press(Posted):
    """An answer on a card. With none of the optional fields, it withdraws the card's answer."""

    id: Name
    image: Key
    tag: Tag
    relevant: bool | None = None
    box: Edges | None = None
    instead: Tag | None = None
    undoes: Name | None = None

    def as_answer(self) -> Answer | None:
        if self.instead:
            return Answer(self.image, self.instead, True)
        if self.relevant is None:
            return None
        return Answer(self.image, self.tag, self.relevant, Box(*self.box) if self.box else None)


class Exchange(Posted):
    reviewer: Words
    """Whom the page was made for. Somebody else may have signed in since, in another tab."""
    presses: list[Press] = Field(default=[], max_length=MAX_ROWS)
    cards: list[tuple[Key, Tag | None]] = Field(default=[], max_length=MAX_ROWS)
    tab: Words = ""
    """The page of a queue names its browser tab, which then holds its cards."""
    leaving: bool = False


@router.post("/cards")
def exchange(backend: Shared, visitor: Asking, asked: Exchange) -> dict[str, Any]:
    lost: set[str] = set()
    if asked.presses:
        if visitor.right < Right.REVIEW or asked.reviewer != visitor.name:
            raise Refusal(401, f"you are no longer signed in as {asked.reviewer}", link=Link("Sign in", "/sign-in"))
        with backend.writing() as db:
            lost = _store(db, visitor.name, asked.presses)
    with backend.reading() as db:
        states = card_states.of(db, visitor.name, asked.cards)
    taken: set[tuple[str, str]] = set()
    if asked.tab and (holder := visitor.card_holder):
        unanswered = [
            (key, tag) for (key, tag), state in zip(asked.cards, states, strict=True) if tag and state.relevant is None
        ]
        with backend.writing() as db:
            if asked.leaving:
                card_assignments.leave(db, holder, asked.tab)
            elif asked.presses:
                card_assignments.renew(db, holder, asked.tab, unanswered)
            else:
                taken = card_assignments.claim(db, holder, asked.tab, unanswered)
    return {
        "lost": sorted(lost),
        "cards": [
            {**state._asdict(), "probability": _in_words(state.probability), "taken": card in taken}
            for card, state in zip(asked.cards, states, strict=True)
        ],
    }


def _store(db: Connection, reviewer: str, given: list[Press]) -> set[str]:
    """Returns the keys of the images that no longer exist, so that their presses could not be stored."""
    known, lost = images.known(db, {press.image for press in given}), set()
    for press in given:
        if not presses.begin(db, reviewer, press.id):
            continue
        if press.image not in known:
            lost.add(press.image)
        elif press.undoes:
            presses.undo(db, reviewer, press.undoes, press.image)
        else:
            presses.say(db, reviewer, press.id, press.image, press.tag, press.as_answer())
    presses.forget_old(db, reviewer)
    return lost


def _in_words(probability: float | None) -> str:
    return "" if probability is None else wording.percent(probability)

"""The review queues, and giving, listing and withdrawing judgments."""

from datetime import datetime
from typing import Annotated, Self

from fastapi import APIRouter, Body, HTTPException, Path, Query, Request
from pydantic import BaseModel, Field, model_validator

from tagrel_index.boxes import Box
from tagrel_index.store.jobs import tag_status
from tagrel_index.store.review import judgments, review_history, review_queues
from tagrel_index.store.vocabulary import fields
from tagrel_index.web.api.inputs.evidence import Added, Row, of_known_images
from tagrel_index.web.api.precautions import UnlessBlocked, as_meant, refuse_blocked
from tagrel_index.web.backend import Shared
from tagrel_index.web.card_assignment import deal
from tagrel_index.web.rights import Asking, Right, Visitor
from tagrel_index.web.shapes import (
    Edges,
    Key,
    Limit,
    Name,
    Offset,
    OneOrMany,
    Page,
    Posted,
    Tag,
    Where,
    next_page,
)

router = APIRouter(tags=["review"])

AS_TYPED = "Take `grey` for `colour:grey` if it is no tag itself, and let a field's value replace the image's others."


class Pair(BaseModel):
    image: str
    tag: str
    probability: float
    user_tagged: bool
    suggestion: str | None = Field(description="For a doubtful tag, the value of its field that was probably meant.")


class Pairs(BaseModel):
    results: list[Pair]


class Judgment(Row):
    tag: Tag
    relevant: bool
    reviewer: Name | None = Field(default=None, description="Default: you. Only an admin may name someone else.")
    box: Edges | None = None

    @model_validator(mode="after")
    def _box_of_a_yes(self) -> Self:
        if self.box and not self.relevant:
            raise ValueError("a box says where the image shows the tag, so only a yes can have one")
        return self

    def as_answer(self) -> judgments.Answer:
        return judgments.Answer(self.image, self.tag, self.relevant, Box(*self.box) if self.box else None)


class Judged(Added):
    ids: list[int] = Field(description="One for each stored judgment, in order, to undo it with.")


class PastJudgment(BaseModel):
    id: int
    image: str
    tag: str
    relevant: bool
    reviewer: str | None
    judged_at: datetime | None
    box: list[float] | None


class History(Page):
    results: list[PastJudgment]


class Disagreement(BaseModel):
    image: str
    tag: str
    yes: list[str | None]
    no: list[str | None]
    verdict: bool = Field(description="The latest answer, which counts.")
    settled: bool = Field(description="Whether someone answered again after the disagreement arose.")


class Disagreements(Page):
    results: list[Disagreement]


class Session(Posted):
    reviewer: Name
    since: datetime | None = None
    until: datetime | None = None


class TakenBack(BaseModel):
    judgments: int


def _acting_as(visitor: Visitor, reviewer: str | None) -> None:
    if reviewer != visitor.name and visitor.right < Right.ADMINISTER:
        raise HTTPException(403, f"you are {visitor.name}, and only an admin may act for someone else")


@router.get("/review")
def review_queue(
    backend: Shared,
    visitor: Asking,
    where: Where,
    queue: review_queues.Queue = "uncertain",
    tag: Tag | None = None,
    field: Tag | None = None,
    key_prefix: str = "",
    limit: Limit = 20,
) -> Pairs:
    """Doubtful owner tags, likely missing tags, pairs that would teach most, disputes, or items that lack a value."""
    with backend.reading() as db:
        field = field and fields.named(db, field)
        if tag and queue not in ("disputed", "unfilled") and tag_status.versions_in_use(db, [tag])[0].version is None:
            raise HTTPException(404, str(tag_status.no_model(db, tag)))
    cards, _ = deal(
        backend,
        visitor.card_holder,
        lambda db, most: review_queues.queue(db, queue, tag, most, key_prefix, where, field),
        limit,
    )
    return Pairs(results=[Pair(image=row.image_key, **row._asdict()) for row in cards])


@router.post("/judgments", status_code=201)
def judge(
    backend: Shared,
    visitor: Asking,
    rows: Annotated[OneOrMany[Judgment], Body()],
    unless_blocked: UnlessBlocked = False,
    as_typed: Annotated[bool, Query(description=AS_TYPED)] = False,
) -> Judged:
    """Say yes or no to pairs, and perhaps where. It counts at once, retraining follows, and it is safe to repeat."""
    reviewer, *others = {row.reviewer or visitor.name for row in rows}
    if others:
        raise HTTPException(422, "one request holds one reviewer's answers")
    _acting_as(visitor, reviewer)
    with backend.writing() as db:
        for row in rows if as_typed else []:
            row.tag = as_meant(db, row.tag)
        if unless_blocked:
            refuse_blocked(db, list({row.tag for row in rows}))
        kept, unknown = of_known_images(db, rows)
        stored = judgments.add(db, reviewer, [row.as_answer() for row in kept])
        chosen = [row for row in kept if as_typed and row.relevant and not row.box]
        for key in {row.image for row in chosen}:
            judgments.reject_other_values(db, reviewer, key, [row.tag for row in chosen if row.image == key])
    return Judged(added=stored.new, unknown=unknown, ids=stored.ids)


@router.delete("/judgments/{judgment_id}", status_code=204)
def undo_judgment(backend: Shared, visitor: Asking, judgment_id: Annotated[int, Path(ge=0, lt=2**63)]) -> None:
    """Undo one judgment. An earlier one of the same pair counts again. A 404 means that it is undone already."""
    with backend.writing() as db:
        if not (found := judgments.numbered(db, judgment_id)):
            raise HTTPException(404, f"there is no judgment {judgment_id}")
        _acting_as(visitor, found.reviewer)
        judgments.withdraw(db, judgment_id)


@router.delete("/judgments", status_code=204)
def clear_judgments(backend: Shared, visitor: Asking, image: Key, tag: Tag, reviewer: Name | None = None) -> None:
    """Withdraw a reviewer's answers on a pair. Default: your own, or with the server's admin token everyone's."""
    reviewer = reviewer or (visitor.name if visitor.has_own_token else None)
    _acting_as(visitor, reviewer)
    with backend.writing() as db:
        if not judgments.withdraw_pair(db, image, tag, reviewer):
            raise HTTPException(404, f"{image!r} has no judgment for {tag!r}" + (f" by {reviewer}" if reviewer else ""))


@router.get("/judgments")
def list_judgments(
    request: Request,
    backend: Shared,
    reviewer: Name | None = None,
    tag: Tag | None = None,
    image: Key | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    limit: Limit = 100,
    offset: Offset = 0,
) -> History:
    """Who judged what and when, newest first."""
    with backend.writing() as db:  # the rows are streamed, which takes a transaction
        found = list(
            review_history.listed(db, review_history.Filter(reviewer, tag, image, since, until), limit + 1, offset)
        )
    results = [PastJudgment(image=row.image_key, **row._asdict()) for row in found[:limit]]
    return History(results=results, next=next_page(request, found, limit, offset))


@router.get("/judgments/disagreements")
def list_disagreements(request: Request, backend: Shared, limit: Limit = 100, offset: Offset = 0) -> Disagreements:
    """Pairs on which reviewers' latest answers differ."""
    with backend.reading() as db:
        found = review_history.disagreements(db, limit + 1, offset)
    results = [Disagreement(image=row.image_key, **row._asdict()) for row in found[:limit]]
    return Disagreements(results=results, next=next_page(request, found, limit, offset))


@router.post("/judgments/take-back")
def take_back(backend: Shared, asked: Session) -> TakenBack:
    """Delete one reviewer's judgments of a span of time, and replace the models that learned from them."""
    with backend.writing() as db:
        return TakenBack(judgments=review_history.take_back(db, asked.reviewer, asked.since, asked.until))

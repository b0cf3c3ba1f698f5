"""Searching, and the review queues."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request
from pydantic import BaseModel, ConfigDict, Field

from tagrel_index.store import review_queues, tag_status
from tagrel_index.web.backend import Shared
from tagrel_index.web.finding import Hit, Search, find, in_turn
from tagrel_index.web.shapes import MAX_PAGE, Limit, Page, Tag, next_page

router = APIRouter(tags=["search"])


class PagedSearch(Search):
    model_config = ConfigDict(extra="forbid")

    limit: int = Field(default=20, ge=1, le=MAX_PAGE)
    offset: int = Field(default=0, ge=0, le=10**9)


class Hits(Page):
    results: list[Hit]


class Pair(BaseModel):
    image: str
    tag: str
    probability: float
    user_tagged: bool
    suggestion: str | None = Field(description="For a doubtful tag, the value of its field that was probably meant.")


class Pairs(BaseModel):
    results: list[Pair]


@router.get("/search")
def search(request: Request, backend: Shared, asked: Annotated[PagedSearch, Query()]) -> Hits:
    """The best images for tags, for a phrase, or like an image."""
    if not asked.ranks:
        raise HTTPException(422, "give tag, text or like, as in /api/v1/search?tag=dog")
    with in_turn(backend, asked):
        hits = find(backend, asked, asked.limit + 1, asked.offset)
    with backend.reading() as db:
        # Judgments alone can answer for a tag that has no model yet.
        for row in tag_status.versions_in_use(db, asked.none_of if hits else [*asked.tag, *asked.none_of]):
            if row.version is None:
                raise HTTPException(404, str(tag_status.no_model(db, row.tag)))
    return Hits(results=hits[: asked.limit], next=next_page(request, hits, asked.limit, asked.offset))


@router.get("/review")
def review_queue(
    backend: Shared, queue: review_queues.Queue = "uncertain", tag: Tag | None = None, limit: Limit = 20
) -> Pairs:
    """Unjudged pairs: doubtful owner tags, likely missing tags, or those that the models would learn most from."""
    with backend.reading() as db:
        if tag and tag_status.versions_in_use(db, [tag])[0].version is None:
            raise HTTPException(404, str(tag_status.no_model(db, tag)))
        return Pairs(
            results=[Pair(image=row.image_key, **row._asdict()) for row in review_queues.queue(db, queue, tag, limit)]
        )

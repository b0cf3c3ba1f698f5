"""The change feed, where tags are seen, and the words in pictures."""

from datetime import datetime

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from tagrel_index.store.results import boxes, feed
from tagrel_index.store.search import texts
from tagrel_index.web.backend import Shared
from tagrel_index.web.shapes import MAX_PAGE, Limit, Offset, OnlyKeys, Page, Tag, next_page

router = APIRouter(tags=["images"])


class Change(BaseModel):
    cursor: str
    image: str
    deleted: bool
    tags: list[str] = Field(description="Its annotations, sorted.")
    fields: dict[str, str] = Field(description="Its value of each field, as a tag.")
    changed_at: datetime


class Changes(BaseModel):
    results: list[Change]
    cursor: str | None = Field(description="What to give as `after` next time, also when there are no results.")


class TagBox(BaseModel):
    image: str
    tag: str
    xmin: float
    ymin: float
    xmax: float
    ymax: float
    drawn: bool = Field(description="Whether a reviewer drew it. Otherwise a model found it.")


class TagBoxes(Page):
    results: list[TagBox]


class ImageText(BaseModel):
    image: str
    text: str


class ImageTexts(Page):
    results: list[ImageText]


@router.get("/boxes")
def list_boxes(
    request: Request,
    backend: Shared,
    key: OnlyKeys = None,
    tag: Tag | None = None,
    limit: Limit = 100,
    offset: Offset = 0,
) -> TagBoxes:
    """Where each annotation is seen best, in fractions of the upright picture's width and height."""
    with backend.writing() as db:  # the rows are streamed, which takes a transaction
        found = list(boxes.listed(db, key, tag, limit=limit + 1, offset=offset))
    results = [TagBox(image=row.image_key, **row._asdict()) for row in found[:limit]]
    return TagBoxes(results=results, next=next_page(request, found, limit, offset))


@router.get("/texts")
def list_texts(
    request: Request,
    backend: Shared,
    key: OnlyKeys = None,
    limit: Limit = 20,
    offset: Offset = 0,
) -> ImageTexts:
    """The words that were read in each picture, oldest first. A picture that has none is not listed."""
    with backend.writing() as db:  # the rows are streamed, which takes a transaction
        found = [ImageText(**row._asdict()) for row in texts.listed(db, key, limit + 1, offset)]
    return ImageTexts(results=found[:limit], next=next_page(request, found, limit, offset))


@router.get("/changes")
def list_changes(backend: Shared, after: str | None = None, limit: Limit = MAX_PAGE) -> Changes:
    """Images whose annotations or field values changed, or that were deleted, oldest first. 409: start afresh."""
    with backend.reading() as db:
        found = feed.changes(db, after, limit)
    results = [Change(image=row.image_key, **row._asdict()) for row in found]
    return Changes(results=results, cursor=found[-1].cursor if found else after)

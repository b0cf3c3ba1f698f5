"""The change feed."""

from datetime import datetime

from fastapi import APIRouter
from pydantic import BaseModel, Field

from tagrel_index.store.results import feed
from tagrel_index.web.backend import Shared
from tagrel_index.web.shapes import MAX_PAGE, Limit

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


@router.get("/changes")
def list_changes(backend: Shared, after: str | None = None, limit: Limit = MAX_PAGE) -> Changes:
    """Images whose annotations or field values changed, or that were deleted, oldest first. 409: start afresh."""
    with backend.reading() as db:
        found = feed.changes(db, after, limit)
    results = [Change(image=row.image_key, **row._asdict()) for row in found]
    return Changes(results=results, cursor=found[-1].cursor if found else after)

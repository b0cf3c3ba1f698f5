"""The catalogue's items, the sheet with its new terms, and what is missing."""

import tempfile

from fastapi import APIRouter, Request
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from tagrel_index.pipeline.exporting.catalogue import Form, export_catalogue
from tagrel_index.pipeline.questions.gaps import find_gaps
from tagrel_index.store.catalogue import coverage, items
from tagrel_index.web import downloads
from tagrel_index.web.backend import Shared
from tagrel_index.web.shapes import Limit, Offset, Page, Where, Words, next_page

router = APIRouter(tags=["catalogue"])


class Item(BaseModel):
    item: str
    images: list[str]
    title: str | None
    cells: dict[str, str] = Field(description="The filled cells, by column.")


class Items(Page):
    results: list[Item]


class Gap(BaseModel):
    group: str
    images: int
    names: list[str] = Field(description="Guesses, the likeliest first.")
    examples: list[str] = Field(description="Post them to /tags/add with a name.")


class Gaps(BaseModel):
    results: list[Gap]
    looked_at: int = Field(description="How many images were compared.")


class Coverage(BaseModel):
    column: str | None = Field(description="Null for the whole collection.")
    value: str | None
    items: int
    catalogued: int
    approved: int = Field(description="By a reviewer or an audit, and not catalogued.")
    suggested: int
    without_terms: int
    without_picture: int


class Coverages(BaseModel):
    results: list[Coverage]


@router.get("/catalogue")
def list_items(
    request: Request, backend: Shared, where: Where, item: Words | None = None, limit: Limit = 100, offset: Offset = 0
) -> Items:
    """The item with an id, or those that meet conditions, with their images and their cells."""
    with backend.reading() as db:
        found = items.listed(db, item, where, limit + 1, offset)
    return Items(
        results=[Item(**row._asdict()) for row in found[:limit]], next=next_page(request, found, limit, offset)
    )


@router.get("/catalogue/export", response_class=StreamingResponse)
def download_catalogue(backend: Shared, format: Form = "csv") -> StreamingResponse:
    """The imported sheet, with further columns for the terms that were approved or certified."""
    file = tempfile.TemporaryFile()  # noqa: SIM115 (the response closes it)
    with backend.writing() as db:
        export_catalogue(db, file, format)
    return downloads.of_file(file, "catalogue", format)


@router.get("/gaps")
def list_gaps(backend: Shared, where: Where) -> Gaps:
    """Groups of similar pictures that no term covers, the largest first."""
    with backend.bench() as (bench, _), backend.writing() as db:
        found = find_gaps(bench, db, where)
    return Gaps(results=[Gap(**gap._asdict()) for gap in found.groups], looked_at=found.looked_at)


@router.get("/coverage")
def count_coverage(backend: Shared, where: Where, by: Words | None = None) -> Coverages:
    """How many items have terms: in all, and for each value of the column `by`."""
    with backend.writing() as db:
        counted = coverage.counted(db, coverage.places_of(db, [by]) if by else [], where, None)
    return Coverages(results=[Coverage(**row._asdict()) for row in counted])

"""Searching."""

from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Form, HTTPException, Query, Request, UploadFile
from pydantic import ConfigDict, Field
from sqlalchemy import Connection

from tagrel_index.errors import InputError
from tagrel_index.features.parts.files import check_header, first_picture
from tagrel_index.pipeline import directions
from tagrel_index.store.search import bookmarks
from tagrel_index.web.backend import Shared
from tagrel_index.web.finding import (
    COUNTED,
    NEAREST,
    Facets,
    Hit,
    Results,
    Search,
    answer_in_turn,
    checked_query,
    count_facets,
    find,
    query_of,
    refuse_unsearchable,
    require_something,
)
from tagrel_index.web.guard import check_upload_size
from tagrel_index.web.query_route import QueryRoute
from tagrel_index.web.shapes import MAX_PAGE, Page, Posted

router = APIRouter(tags=["search"], route_class=QueryRoute)

LONGEST_KEPT = 100  # results in a page that is kept in memory


class PagedSearch(Search):
    model_config = ConfigDict(extra="forbid")

    limit: int = Field(default=20, ge=1, le=MAX_PAGE)
    offset: int = Field(default=0, ge=0, le=10**9)
    cursor: UUID | None = Field(default=None, description="Leave out what the earlier pages showed. `next` has it.")


class CountedSearch(Search):
    model_config = ConfigDict(extra="forbid")

    best: int = Field(
        default=COUNTED, ge=1, le=100_000, description=f"Count so many of the results; {NEAREST:,} by text or like."
    )


class Picture(Posted):
    file: list[UploadFile] = Field(max_length=1)


class Hits(Page):
    results: list[Hit]
    approximate: bool = Field(
        description="True for a ranking by text, like or picture, which may miss an image. Its scores are exact."
    )
    picture: UUID | None = Field(
        default=None, description="Stands for the posted picture in later searches, for a day."
    )


@router.get("/search")
def search(request: Request, backend: Shared, asked: Annotated[PagedSearch, Query()]) -> Hits:
    """The best images for tags, words, a phrase and likeness to an image, in any combination."""
    require_something(asked)
    query = query_of(backend, asked)

    def read(db: Connection) -> Results:
        found = find(backend, db, query, asked.limit, asked.offset, asked.cursor)
        refuse_unsearchable(db, asked.none_of if found.hits else [*asked.tag, *asked.none_of])
        return found

    found = answer_in_turn(backend, asked, repr(asked), read, keep=asked.limit <= LONGEST_KEPT)
    following = request.url.include_query_params(
        cursor=found.next, **({"picture": asked.picture} if asked.picture else {})
    )
    address = f"{following.path}?{following.query}" if found.next else None
    return Hits(results=found.hits, next=address, picture=asked.picture, approximate=asked.by_vector)


@router.post("/search")
def search_by_picture(
    request: Request,
    backend: Shared,
    asked: Annotated[PagedSearch, Query()],
    form: Annotated[Picture, Form(media_type="multipart/form-data")],
) -> Hits:
    """The same, by likeness to a picture that is not in the collection. It is not added, and a reader may send it."""
    if asked.like or asked.picture:
        raise HTTPException(422, "give a file, like or picture, and not several of them")
    [file] = form.file
    check_upload_size(backend.settings, file.size or 0)
    content = file.file.read()
    try:
        check_header(content)
    except InputError as error:
        raise HTTPException(415, f"{file.filename}: {error if content else 'the file is empty'}") from None
    crop = first_picture(content)
    with backend.bench() as (bench, db):
        vector = directions.of_picture(bench, db, crop)
        weights = directions.on_windows(bench, db, None, vector)
    with backend.reading() as db:  # This takes seconds, in which other requests may need the workbench.
        picture = bookmarks.of_picture(db, bookmarks.Picture(vector, directions.sources_of(db, crop, vector, weights)))
    return search(request, backend, asked.model_copy(update={"picture": picture}))


@router.get("/facets")
def facets(backend: Shared, asked: Annotated[CountedSearch, Query()]) -> Facets:
    """How many of a search's results show each tag, with its field. By text or like, a few may be missed."""
    query = checked_query(backend, asked)
    with backend.reading() as db:
        return count_facets(backend, db, query, min(asked.best, NEAREST) if asked.by_vector else asked.best)

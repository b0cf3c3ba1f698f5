"""The search page. While nothing is asked, it is the front page."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any
from uuid import UUID

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from tagrel_index.errors import InputError
from tagrel_index.store import (
    images,
    judgments,
    search,
    stored_settings,
    tag_status,
)
from tagrel_index.web.backend import Backend, Shared
from tagrel_index.web.finding import COUNTED, Results, Search, count_facets, find, in_turn, query_of
from tagrel_index.web.pages.typed import read_typed
from tagrel_index.web.rendering import render, url
from tagrel_index.web.shapes import PageNumber, Words

router = APIRouter()

IMAGES_PER_PAGE = 60


class SearchPage(Search):
    q: Words = ""
    page: PageNumber = 1
    cursor: UUID | None = None
    facets: bool = False


@router.get("/")
def search_page(request: Request, backend: Shared, asked: Annotated[SearchPage, Query()]) -> Response:
    here = partial(url, "/", **asked.model_dump(by_alias=True, exclude={"q", "page", "cursor"}))
    if asked.q.strip():
        typed = read_typed(backend, asked.q)
        tags = {"tag": dict.fromkeys(asked.tag + typed.tags), "not": dict.fromkeys(asked.none_of + typed.excluded)}
        return RedirectResponse(here(**tags, text=typed.phrase or asked.text), 303)
    with in_turn(backend, asked):
        return _results(request, backend, asked, here)


def _results(request: Request, backend: Backend, asked: SearchPage, here: Callable[..., str]) -> Response:
    offset = 0 if asked.cursor else (asked.page - 1) * IMAGES_PER_PAGE
    found, counts, refusal = Results([]), None, None
    try:
        if asked.is_given:
            query = query_of(backend, asked)
            found = find(backend, query, IMAGES_PER_PAGE, offset, asked.cursor)
            counts = count_facets(backend, query, COUNTED) if asked.facets else None
    except InputError as error:
        refusal = str(error)
    with backend.reading() as db:
        hits: list[Any] = found.hits if asked.is_given else images.listed(db, limit=IMAGES_PER_PAGE + 1, offset=offset)
        unlearned = [row for row in tag_status.versions_in_use(db, asked.tag + asked.none_of) if row.version is None]
        return render(
            request,
            "search.html",
            asked=asked,
            here=here,
            hits=hits[:IMAGES_PER_PAGE],
            more=found.next or len(hits) > IMAGES_PER_PAGE,
            # A page that was reached by its number alone goes on by numbers.
            cursors=(None, None) if offset else (found.previous, found.next),
            counts=counts,
            accepted=judgments.accepted(
                db, [hit.image for hit in hits if asked.tag and hit.probability == 1], asked.tag
            ),
            own_yes=judgments.accepted_by(db, request.state.visitor.name, [hit.image for hit in hits], asked.tag),
            refusal=refusal,
            unlearned=unlearned,
            unsearchable=search.unsearchable(db, [row.tag for row in unlearned]),
            common=[] if asked.is_given else [row for row in tag_status.listed(db, limit=18) if row.version],
            floor=stored_settings.read(db).floor,
        )

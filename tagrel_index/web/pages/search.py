"""The search page. While nothing is asked, it is the front page."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, NamedTuple
from uuid import UUID

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse
from sqlalchemy import Connection

from tagrel_index.errors import InputError
from tagrel_index.store.audits import stakes
from tagrel_index.store.catalogue import items
from tagrel_index.store.database import snapshots, stored_settings
from tagrel_index.store.inputs import images
from tagrel_index.store.jobs import tag_status
from tagrel_index.store.review import judgments
from tagrel_index.store.search import near_names, searches
from tagrel_index.web.backend import Backend, Shared
from tagrel_index.web.finding import COUNTED, NEAREST, Results, Search, count_facets, find, in_turn, query_of
from tagrel_index.web.pages.overview import read_overview
from tagrel_index.web.pages.typed import BETWEEN_PHRASES, is_like_a_file_name, phrases_in, read_typed, reads_phrases
from tagrel_index.web.query_route import QueryRoute
from tagrel_index.web.rendering import render, url
from tagrel_index.web.shapes import PageNumber, Words

router = APIRouter(route_class=QueryRoute)

IMAGES_PER_PAGE = 60
OFFERED_BY_WORDS = 5


class SearchPage(Search):
    q: Words = ""
    page: PageNumber = 1
    cursor: UUID | None = None
    facets: bool = False


class Unknown(NamedTuple):
    """A word that names no tag and no file, with those that may have been meant."""

    word: str
    tags: list[str]
    files: list[str]
    is_like_a_file_name: bool


@router.get("/")
def search_page(request: Request, backend: Shared, asked: Annotated[SearchPage, Query()]) -> Response:
    here = partial(url, "/", **asked.model_dump(by_alias=True, exclude={"q", "page", "cursor"}))
    if asked.q.strip():
        # What was typed joins what is asked already, and the browser is sent to the address of the whole search.
        typed = read_typed(backend, asked.q)
        tags = {"tag": dict.fromkeys(asked.tag + typed.tags), "not": dict.fromkeys(asked.none_of + typed.excluded)}
        phrases = dict.fromkeys(phrases_in(asked.text) + phrases_in(typed.phrase))
        words = " ".join(filter(None, [asked.words, typed.words]))
        where = asked.where + typed.where
        return RedirectResponse(here(**tags, text=BETWEEN_PHRASES.join(phrases), words=words, where=where), 303)

    def page() -> Response:
        with backend.reading() as db:  # A yes on this page must go to the tag that was found, and not start a new one.
            asked.tag, asked.none_of = searches.as_meant(db, asked.tag), searches.as_meant(db, asked.none_of)
        return _results(request, backend, asked, here)

    with in_turn(backend, asked):
        if backend.replica or not asked.by_tags:
            return page()
        with backend.reading() as db:
            now = snapshots.current(db)
        kept = backend.recent.answer_as_of(now, repr((asked, request.state.visitor)), page)
    return Response(kept.body, kept.status_code, kept.headers)


@router.get("/overview")
def overview_panel(request: Request, backend: Shared) -> Response:
    """The front page's panels alone. The page asks for them again while workers are busy."""
    with backend.reading() as db:
        return render(request, "overview.html", overview=read_overview(db, backend))


def _unknown(db: Connection, word: str) -> Unknown:
    files = near_names.files(db, word, tag_status.OFFERED_TAGS)
    return Unknown(word, tag_status.like(db, word), files, is_like_a_file_name(word))


def _as_words(asked: Search) -> Search | None:
    """The same search, with what was typed taken for words in the images' texts: its phrase, or else its only tag."""
    if asked.words or asked.like or asked.picture:
        return None
    if asked.text:
        return asked.model_copy(update={"words": asked.text, "text": None})
    if len(asked.tag) == 1 and not asked.owners_only:
        return asked.model_copy(update={"words": asked.tag[0], "tag": [], "min_probability": None})
    return None


def _results(request: Request, backend: Backend, asked: SearchPage, here: Callable[..., str]) -> Response:
    offset = 0 if asked.cursor else (asked.page - 1) * IMAGES_PER_PAGE
    found, counts, refusal = Results([]), None, None
    as_words, worded = _as_words(asked), Results([])
    try:
        if asked.is_given:
            query = query_of(backend, asked)
            found = find(backend, query, IMAGES_PER_PAGE, offset, asked.cursor)
            counts = count_facets(backend, query, COUNTED) if asked.facets else None
        # Every match is ranked, and a common tag is a common word. So a tag that fills its page gets only a link.
        if as_words and asked.page == 1 and (asked.text or not found.next):
            worded = find(backend, query_of(backend, as_words), OFFERED_BY_WORDS, 0, None)
    except InputError as error:
        refusal = str(error)
    may_be_a_phrase = bool(asked.tag) and not found.hits and reads_phrases(backend)
    with backend.reading() as db:
        newest = partial(images.listed, db, limit=IMAGES_PER_PAGE + 1, offset=offset)
        hits: list[Any] = found.hits if asked.is_given else backend.recent.answer(db, f"newest from {offset}", newest)
        unlearned = [row for row in tag_status.versions_in_use(db, asked.tag + asked.none_of) if row.version is None]
        keys = [hit.image for hit in hits]
        files = near_names.of_files(db, [row.tag for row in unlearned if not row.known])
        tags = [tag for tag in asked.tag if tag not in files]
        unsearchable = searches.unsearchable(db, [row.tag for row in unlearned] + phrases_in(asked.text))
        rare = [row.tag for row in unlearned if row.known and row.tag in tags]
        unknown = [_unknown(db, row.tag) for row in unlearned if not row.known and row.tag in unsearchable]
        settings = stored_settings.read(db)
        is_front_page = hits and not asked.is_given and asked.page == 1
        return render(
            request,
            "search.html",
            asked=asked,
            tags=tags,
            api_address=partial(url, **asked.model_dump(by_alias=True, include=set(Search.model_fields))),
            earlier=(asked.page - 1) * IMAGES_PER_PAGE,
            most_by_vector=NEAREST,
            phrases=phrases_in(asked.text),
            here=here,
            hits=hits[:IMAGES_PER_PAGE],
            more=found.next or len(hits) > IMAGES_PER_PAGE,
            # A cursor leaves out what earlier pages showed. A page that was opened by its number has no such record.
            cursors=(None, None) if offset else (found.previous, found.next),
            counts=counts,
            catalogued=items.of_images(db, keys),
            columns=items.further_columns(db),
            accepted=judgments.accepted(db, [hit.image for hit in hits if tags and hit.probability == 1], tags),
            refusal=refusal,
            unlearned=[row for row in unlearned if row.tag not in files],
            unknown=unknown,
            reads_phrases=may_be_a_phrase,
            lapsing=stakes.audits(db, tags) if hits and len(tags) == 1 else [],
            offered={word: tag_status.like(db, word) for word in phrases_in(asked.text) + rare},
            unsearchable=unsearchable,
            overview=read_overview(db, backend) if is_front_page else None,
            floor=settings.floor,
            language=settings.language,
            as_words=as_words,
            worded=worded,
        )

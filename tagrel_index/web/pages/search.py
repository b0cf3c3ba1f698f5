"""The search page. While nothing is asked, it is the front page."""

from functools import partial
from typing import Annotated, Any, NamedTuple
from uuid import UUID

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse
from sqlalchemy import Connection

from tagrel_index.errors import InputError
from tagrel_index.store.audits import stakes
from tagrel_index.store.catalogue import items
from tagrel_index.store.database import stored_settings
from tagrel_index.store.inputs import images
from tagrel_index.store.jobs import tag_status
from tagrel_index.store.review import judgments
from tagrel_index.store.search import near_names, searches
from tagrel_index.web.backend import Backend, Shared
from tagrel_index.web.finding import COUNTED, NEAREST, Results, Search, answer_in_turn, count_facets, find, query_of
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
        with backend.reading() as db:
            typed = read_typed(backend, db, asked.q)
        tags = {"tag": dict.fromkeys(asked.tag + typed.tags), "not": dict.fromkeys(asked.none_of + typed.excluded)}
        phrases = dict.fromkeys(phrases_in(asked.text) + phrases_in(typed.phrase))
        words = " ".join(filter(None, [asked.words, typed.words]))
        where = asked.where + typed.where
        return RedirectResponse(here(**tags, text=BETWEEN_PHRASES.join(phrases), words=words, where=where), 303)

    # The query is made before a connection is taken, since a phrase or a picture waits for the workbench.
    query, refusal = None, None
    try:
        query = query_of(backend, asked) if asked.is_given else None
    except InputError as error:
        refusal = str(error)

    def page(db: Connection) -> Response:
        return render(request, "search.html", here=here, **_contents(backend, db, asked, query, refusal))

    # The front page is never kept whole, since it says whether workers are alive.
    kept = answer_in_turn(backend, asked, repr((asked, request.state.visitor)), page, keep=asked.is_given)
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


def _tags_as_meant(db: Connection, asked: Search) -> list[tag_status.InUse]:
    """Mends the nearly spelled tags of `asked`, or a yes on the page would start a new tag. Returns how they stand."""
    standing = tag_status.versions_in_use(db, asked.tag + asked.none_of)
    if all(row.known for row in standing):
        return standing
    asked.tag, asked.none_of = searches.as_meant(db, asked.tag), searches.as_meant(db, asked.none_of)
    return tag_status.versions_in_use(db, asked.tag + asked.none_of)


def _contents(
    backend: Backend, db: Connection, asked: SearchPage, query: searches.Query | None, refusal: str | None
) -> dict[str, Any]:
    """The template's variables. There is no `query` if nothing is asked, or if `refusal` says why it failed."""
    unlearned = [row for row in _tags_as_meant(db, asked) if row.version is None]
    offset = 0 if asked.cursor else (asked.page - 1) * IMAGES_PER_PAGE
    found, counts = Results([]), None
    as_words, worded = _as_words(asked), Results([])
    try:
        if query:
            query = query._replace(all_of=asked.tag, none_of=asked.none_of)
            found = find(backend, db, query, IMAGES_PER_PAGE, offset, asked.cursor)
            counts = count_facets(backend, db, query, COUNTED) if asked.facets else None
        # Every match is ranked, and a common tag is a common word. So a tag that fills its page gets only a link.
        if query and as_words and asked.page == 1 and (asked.text or not found.next):
            worded = find(backend, db, query_of(backend, as_words), OFFERED_BY_WORDS, 0, None)
    except InputError as error:
        refusal = str(error)
    newest = partial(images.listed, db, limit=IMAGES_PER_PAGE + 1, offset=offset)
    hits: list[Any] = found.hits if asked.is_given else backend.recent.answer(db, f"newest from {offset}", newest)
    files = near_names.of_files(db, [row.tag for row in unlearned if not row.known])
    tags = [tag for tag in asked.tag if tag not in files]
    unsearchable = searches.unsearchable(db, [row.tag for row in unlearned] + phrases_in(asked.text))
    rare = [row.tag for row in unlearned if row.known and row.tag in tags]
    unknown = [_unknown(db, row.tag) for row in unlearned if not row.known and row.tag in unsearchable]
    settings, has_catalogue = stored_settings.read(db), items.exist(db)
    is_front_page = hits and not asked.is_given and asked.page == 1
    return {
        "asked": asked,
        "tags": tags,
        "api_address": partial(url, **asked.model_dump(by_alias=True, include=set(Search.model_fields))),
        "earlier": (asked.page - 1) * IMAGES_PER_PAGE,
        "most_by_vector": NEAREST,
        "phrases": phrases_in(asked.text),
        "hits": hits[:IMAGES_PER_PAGE],
        "more": found.next or len(hits) > IMAGES_PER_PAGE,
        # A cursor leaves out what earlier pages showed. A page that was opened by its number has no such record.
        "cursors": (None, None) if offset else (found.previous, found.next),
        "counts": counts,
        "catalogued": items.of_images(db, [hit.image for hit in hits]) if has_catalogue else {},
        "columns": items.further_columns(db) if has_catalogue else [],
        "accepted": judgments.accepted(db, [hit.image for hit in hits if tags and hit.probability == 1], tags),
        "refusal": refusal,
        "unlearned": [row for row in unlearned if row.tag not in files],
        "unknown": unknown,
        "reads_phrases": bool(unknown) and not hits and reads_phrases(backend, db),
        "lapsing": stakes.audits(db, tags) if hits and len(tags) == 1 else [],
        "offered": {word: tag_status.like(db, word) for word in phrases_in(asked.text) + rare},
        "unsearchable": unsearchable,
        "overview": read_overview(db, backend) if is_front_page else None,
        "floor": settings.floor,
        "language": settings.language,
        "as_words": as_words,
        "worded": worded,
    }

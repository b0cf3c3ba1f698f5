"""The pages. They only read: their buttons call the API."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import Field
from sqlalchemy import Connection

from tagrel_index.errors import InputError
from tagrel_index.pipeline.questions.changes import changes
from tagrel_index.pipeline.questions.explain import explain
from tagrel_index.pipeline.questions.lookup import similar_images
from tagrel_index.store import (
    failures,
    fields,
    images,
    judgments,
    models,
    relations,
    relevance,
    review_queues,
    status,
    stored_settings,
    tag_status,
    tagging,
    tags,
)
from tagrel_index.web.backend import Backend, Shared
from tagrel_index.web.finding import Search, find, in_turn
from tagrel_index.web.rendering import render, url
from tagrel_index.web.shapes import Key, Limit, Tag, Words, no_image
from tagrel_index.web.typed import read_typed

router = APIRouter()

IMAGES_PER_PAGE = 60
TAGS_PER_PAGE = 50
SHOWN_FAILURES = 100
SHOWN_EXAMPLES = 24
Number = Annotated[int, Field(ge=1, le=10**6)]


class SearchPage(Search):
    q: Words = ""
    page: Number = 1


@router.get("/")
def search_page(request: Request, backend: Shared, asked: Annotated[SearchPage, Query()]) -> Response:
    here = partial(url, "/", **asked.model_dump(by_alias=True, exclude={"q", "page"}))
    if asked.q.strip():
        typed = read_typed(backend, asked.q)
        tags = {"tag": dict.fromkeys(asked.tag + typed.tags), "not": dict.fromkeys(asked.none_of + typed.excluded)}
        phrase = dict.fromkeys(["like", "min_probability", "owner", "key_prefix"]) | {"text": typed.phrase}
        return RedirectResponse(here(**tags, **(phrase if typed.phrase else {})), 303)
    with in_turn(backend, asked):
        return _results(request, backend, asked, here)


def _results(request: Request, backend: Backend, asked: SearchPage, here: Callable[..., str]) -> Response:
    offset, refusal = (asked.page - 1) * IMAGES_PER_PAGE, None
    hits: list[Any] = []
    try:
        hits = find(backend, asked, IMAGES_PER_PAGE + 1, offset) if asked.ranks else []
    except InputError as error:
        refusal = str(error)
    with backend.reading() as db:
        if not asked.ranks:
            hits = list(images.listed(db, limit=IMAGES_PER_PAGE + 1, offset=offset))
        return render(
            request,
            "search.html",
            asked=asked,
            here=here,
            hits=hits[:IMAGES_PER_PAGE],
            more=len(hits) > IMAGES_PER_PAGE,
            accepted=judgments.accepted(
                db, [hit.image for hit in hits if asked.tag and hit.probability == 1], asked.tag
            ),
            refusal=refusal,
            unlearned=[row for row in tag_status.versions_in_use(db, asked.tag + asked.none_of) if row.version is None],
            common=[] if asked.ranks else [row for row in tag_status.listed(db, limit=18) if row.version],
            floor=stored_settings.read(db).floor,
        )


@router.get("/image")
def image_page(request: Request, backend: Shared, key: Key) -> Response:
    with backend.bench() as (bench, db):
        if not (found := images.listed(db, [key])):
            raise no_image(key)
        [image] = found
        tags = relevance.of_image(db, key, relevance.likeliest_tags(db, key, len(image.annotations) + 3))
        why = explain(bench, db, image.id, [row.tag for row in tags])
        try:
            similar = [other for _, other, _ in similar_images(bench, db, image.id, 12, in_sample=True)]
        except InputError:
            similar = []  # it has no vector yet, and the page says so
        workers = status.any_worker(db)
    return render(request, "image.html", image=image, tags=tags, why=why, similar=similar, workers=workers)


@router.get("/review")
def review_page(
    request: Request, backend: Shared, queue: review_queues.Queue = "doubtful", tag: Words = "", limit: Limit = 24
) -> Response:
    with backend.reading() as db:
        standing = tag_status.of(db, tag) if tag else None
        tag = standing.tag if standing else tag
        return render(
            request,
            "review.html",
            queue=queue,
            tag=tag,
            status=standing,
            pairs=review_queues.queue(db, queue, tag or None, limit),
            workers=status.any_worker(db),
        )


@router.get("/learning")
def learning_panel(request: Request, backend: Shared, tag: Tag, since: int | None = None) -> Response:
    """How a tag's retraining goes, and what it has changed since a version (default: the one now active)."""
    with backend.reading() as db:
        learning = _learning(db, tag)
    since = since if since is not None else (learning["status"] and learning["status"].version) or 0
    return render(
        request, "learning.html", tag=tag, since=since, changed=_changed(backend, learning, since), **learning
    )


def _learning(db: Connection, tag: str) -> dict[str, Any]:
    # Busy is read first, so that a page which stops polling has seen the last state.
    return {
        "busy": tag_status.is_learning(db, tag),
        "status": tag_status.of(db, tag),
        "versions": models.versions(db, tag),
        "workers": status.any_worker(db),
    }


def _changed(backend: Backend, learning: dict[str, Any], since: int, shown: int = 4) -> object:
    """Old versions are pruned, so the comparison starts at the oldest that is left."""
    status = learning["status"]
    kept = [row.version for row in learning["versions"] if row.version >= since and row.state != "rejected"]
    if not (kept and status.version and min(kept) < status.version):
        return None
    with backend.bench() as (bench, db):
        return changes(bench, db, status.tag, min(kept), status.version, shown)


@router.get("/tags")
def tags_page(request: Request, backend: Shared, q: Words = "", state: Words = "", page: Number = 1) -> Response:
    with backend.reading() as db:
        found = tag_status.listed(db, q, state or None, TAGS_PER_PAGE + 1, (page - 1) * TAGS_PER_PAGE)
        return render(
            request,
            "tags.html",
            q=q,
            state=state,
            page=page,
            here=partial(url, "/tags", q=q, state=state),
            tags=found[:TAGS_PER_PAGE],
            more=len(found) > TAGS_PER_PAGE,
            covers=relevance.covers(db, [row.tag for row in found]),
            states=tag_status.counted_by_state(db),
            fields=fields.listed(db),
            estimates={row.field: row.in_words() for row in tagging.listed(db)},
        )


@router.get("/tag")
def tag_page(request: Request, backend: Shared, name: Tag) -> Response:
    with backend.reading() as db:
        learning = _learning(db, name)
        if (status := learning["status"]) is None and not learning["busy"]:
            raise HTTPException(404, f"there is no tag {name!r}. Start it on the Tags page.")
        model = models.active(db, name)
        details = {
            "aliases": tags.aliases(db, name),
            "steps": relations.steps_of(db, name),
            "best": relevance.search(db, [name], limit=12),
            "positives": _keys(db, model.positives if model else []),
            "hard_negatives": _keys(db, model.hard_negatives if model else []),
        }
    earlier = [
        row.version for row in learning["versions"] if row.state == "retired" and row.version < (status.version or 0)
    ]
    changed = _changed(backend, learning, max(earlier), shown=6) if earlier else None
    return render(request, "tag.html", tag=status.tag if status else name, changed=changed, **learning, **details)


def _keys(db: Connection, image_ids: list[int]) -> list[str]:
    """Those of the first images that still exist."""
    keys = images.keys(db, image_ids)
    return [keys[image] for image in image_ids if image in keys][:SHOWN_EXAMPLES]


@router.get("/upload")
def upload_page(request: Request, backend: Shared) -> Response:
    with backend.reading() as db:
        recent, workers = images.listed(db, prefix=images.UPLOADS, limit=IMAGES_PER_PAGE), status.any_worker(db)
    return render(request, "upload.html", recent=recent, workers=workers, limit=backend.settings.max_upload_mb)


@router.get("/status")
def status_page(request: Request, backend: Shared) -> Response:
    with backend.reading() as db:
        return render(
            request,
            "status.html",
            status=status.read(db, backend.settings),
            failures=failures.listed(db, SHOWN_FAILURES),
        )


@router.get("/docs")
async def api_page(request: Request) -> Response:
    return render(request, "api.html", schema=request.app.openapi())

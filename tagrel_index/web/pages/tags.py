"""The pages of the vocabulary: the list of tags, the proposals, one tag, and the panel that follows its training."""

from functools import partial
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from sqlalchemy import Connection

from tagrel_index.pipeline.questions.changes import changes
from tagrel_index.store import (
    captions,
    fields,
    images,
    models,
    proposed_aliases,
    relations,
    relevance,
    search,
    status,
    tag_status,
    tagging,
    tags,
)
from tagrel_index.web.backend import Backend, Shared
from tagrel_index.web.rendering import render, url
from tagrel_index.web.shapes import PageNumber, Tag, Words

router = APIRouter()

TAGS_PER_PAGE = 50
SHOWN_EXAMPLES = 24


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
def tags_page(request: Request, backend: Shared, q: Words = "", state: Words = "", page: PageNumber = 1) -> Response:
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


@router.get("/proposals")
def proposals_page(request: Request, backend: Shared) -> Response:
    with backend.reading() as db:
        aliases = proposed_aliases.listed(db)[:TAGS_PER_PAGE]
        covers = relevance.covers(db, list({tag for pair in aliases for tag in (pair.alias, pair.tag)}))
        words = captions.proposed_tags(db, TAGS_PER_PAGE)
        return render(request, "proposals.html", aliases=aliases, covers=covers, words=words)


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
            "best": search.find(db, search.Query([name]), 12),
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

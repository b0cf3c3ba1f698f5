"""The pages of the vocabulary: the list of tags, the proposals, one tag, and the panel that follows its training."""

from functools import partial
from typing import NamedTuple

from fastapi import APIRouter, Request, Response
from sqlalchemy import Connection

from tagrel_index.pipeline.questions.changes import Changes, changes
from tagrel_index.pipeline.questions.explain import sources_in_words
from tagrel_index.store.inputs import captions, images
from tagrel_index.store.jobs import status, tag_status
from tagrel_index.store.models import model_versions, tagging
from tagrel_index.store.results import relevance
from tagrel_index.store.search import searches
from tagrel_index.store.vocabulary import fields, proposed_aliases, relations, tag_surveys, tag_usage, tags, terms
from tagrel_index.web.advice import Link, Refusal
from tagrel_index.web.backend import Backend, Shared
from tagrel_index.web.rendering import render, url
from tagrel_index.web.shapes import PageNumber, Tag, Words

router = APIRouter()

TAGS_PER_PAGE = 50
SHOWN_MATCHES = 12
SHOWN_EXAMPLES = 24


class Learning(NamedTuple):
    """How one tag's training stands."""

    busy: bool
    status: tag_status.TagStatus | None
    """None until a worker has seen a word that was only just written or judged."""
    versions: list[model_versions.Version]
    workers: bool

    @property
    def version(self) -> int:
        """The version in use, or 0 if there is none."""
        return (self.status and self.status.version) or 0


@router.get("/tags")
def tags_page(request: Request, backend: Shared, q: Words = "", state: Words = "", page: PageNumber = 1) -> Response:
    with backend.reading() as db:
        changing = tag_status.is_changing(db)  # This is read first for the reason given in `_learning`.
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
            has_fields=bool(fields.listed(db)),
            estimate=next((row.in_words() for row in tagging.listed(db) if row.field is None), None),
            busy=changing or any(row.training for row in found),
            workers=status.any_worker(db),
        )


@router.get("/proposals")
def proposals_page(request: Request, backend: Shared, page: PageNumber = 1) -> Response:
    shown = slice((page - 1) * TAGS_PER_PAGE, page * TAGS_PER_PAGE)
    with backend.reading() as db:
        aliases, words = proposed_aliases.listed(db), captions.proposed_tags(db)
        return render(
            request,
            "proposals.html",
            aliases=aliases[shown],
            words=words[shown],
            totals={"aliases": len(aliases), "words": len(words)},
            covers=relevance.covers(db, list({tag for pair in aliases[shown] for tag in (pair.alias, pair.tag)})),
            written={row.spelling: row.owner_tags for row in tag_surveys.totals(db)},
            page=page,
            here=partial(url, "/proposals"),
            more=max(len(aliases), len(words)) > shown.stop,
        )


@router.get("/tag")
def tag_page(request: Request, backend: Shared, name: Tag) -> Response:
    with backend.reading() as db:
        learning, tag = _learning(db, name), _known_tag(db, name)
        model = model_versions.active(db, tag)
        details = {
            "aliases": tags.aliases(db, tag),
            "steps": relations.steps_of(db, tag),
            "best": searches.find(db, searches.Query([tag]), SHOWN_MATCHES),
            "sources": sources_in_words(model.source_weights) if model else "",
            "positives": _keys(db, model.positives if model else []),
            "hard_negatives": _keys(db, model.hard_negatives if model else []),
            "restricted_by": terms.restricting(db, tag),
            "removable": tag_usage.is_removable(db, tag),
        }
    earlier = [row.version for row in learning.versions if row.state == "retired" and row.version < learning.version]
    changed = _changed(backend, tag, learning, max(earlier), shown=6) if earlier else None
    return render(request, "tag.html", tag=tag, changed=changed, **learning._asdict(), **details)


@router.get("/learning")
def learning_panel(request: Request, backend: Shared, tag: Tag, since: int | None = None) -> Response:
    """How a tag's retraining goes, and what it has changed since a version (default: the one now in use)."""
    with backend.reading() as db:
        learning = _learning(db, tag)
    since = learning.version if since is None else since
    changed = _changed(backend, tag, learning, since, shown=4)
    return render(request, "learning.html", tag=tag, since=since, changed=changed, **learning._asdict())


def _known_tag(db: Connection, name: str) -> str:
    """The tag as the views spell it."""
    [usage] = tag_usage.of(db, [name])
    if not usage.exists:
        raise Refusal(404, f"there is no tag “{name}”", link=Link("Find it or start it", url("/tags", q=name)))
    return usage.tag


def _learning(db: Connection, tag: str) -> Learning:
    # A page stops refreshing once it is told that nothing is busy. Reading that first ensures that the state which it
    # is left with is the final one.
    busy = tag_status.is_learning(db, tag)
    return Learning(busy, tag_status.of(db, tag), model_versions.versions(db, tag), status.any_worker(db))


def _changed(backend: Backend, tag: str, learning: Learning, since: int, shown: int) -> Changes | None:
    """Compare the version in use with version `since`, or with the oldest that is still kept if that one was pruned."""
    kept = [row.version for row in learning.versions if row.version >= since and row.state != "rejected"]
    if not kept or min(kept) >= learning.version:
        return None
    with backend.bench() as (bench, db):
        return changes(bench, db, tag, min(kept), learning.version, shown)


def _keys(db: Connection, image_ids: list[int]) -> list[str]:
    """The keys of the first of these images that have not been deleted."""
    keys = images.keys(db, image_ids)
    return [keys[image] for image in image_ids if image in keys][:SHOWN_EXAMPLES]

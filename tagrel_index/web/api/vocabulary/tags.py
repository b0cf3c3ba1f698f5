"""The vocabulary and its models. Tags go in the body or the query, so that any text can be one."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request
from pydantic import AliasChoices, BaseModel, Field

from tagrel_index.store.database.connection import call
from tagrel_index.store.inputs import images
from tagrel_index.store.jobs import tag_status
from tagrel_index.store.models import model_versions
from tagrel_index.store.vocabulary import tags
from tagrel_index.web.api.precautions import UnlessBlocked, UnlessExists, refuse_blocked, refuse_existing
from tagrel_index.web.backend import Shared
from tagrel_index.web.rights import Asking
from tagrel_index.web.shapes import (
    MAX_ROWS,
    Key,
    Limit,
    Offset,
    OneOrMany,
    Page,
    Posted,
    Tag,
    Words,
    next_page,
    no_image,
)

router = APIRouter(tags=["tags"])


class TagStatus(BaseModel):
    tag: str
    state: str
    reason: str | None
    description: str | None
    examples: int
    owner_tags: int
    clicked: int
    searched: int
    captioned: int
    judgments: int
    version: int | None
    quality: float | None = Field(description="AUC on held-out evidence.")
    stale: bool
    training: bool
    frozen: bool
    field: str | None
    implies: list[str] = Field(description="Its parents, and theirs.")


class Tags(Page):
    results: list[TagStatus]


class Version(BaseModel):
    version: int
    state: str
    quality: float | None
    incumbent_quality: float | None = Field(description="Of the version then active, on the same held-out evidence.")
    source_weights: dict[str, float]
    trained_at: datetime
    reason: str | None = Field(description="Why a version is rejected.")


class Versions(BaseModel):
    results: list[Version]


class Named(Posted):
    tag: Tag


class NewTag(Named):
    description: Words | None = Field(
        default=None, description="Words to read in place of its name; empty removes them."
    )
    examples: list[Key] = Field(default=[], max_length=MAX_ROWS, description="The keys of images that show it.")


class Block(Named):
    blocked: bool = True


class Rollback(Named):
    version: int | None = Field(default=None, ge=1, lt=2**31, description="Default: the one before the active one.")


class Retraining(Posted):
    tags: OneOrMany[Tag] = Field(default=[], validation_alias=AliasChoices("tags", "tag"))
    all: bool = False


class Queued(BaseModel):
    queued: int


@router.get("/tags")
def list_tags(
    request: Request,
    backend: Shared,
    containing: str = "",
    state: str | None = None,
    limit: Limit = 100,
    offset: Offset = 0,
) -> Tags:
    """Each tag's state and the reason for it, its evidence and its active model."""
    with backend.reading() as db:
        found = tag_status.listed(db, containing, state, limit + 1, offset)
    results = [TagStatus(**row._asdict()) for row in found[:limit]]
    return Tags(results=results, next=next_page(request, found, limit, offset))


@router.get("/tags/versions")
def list_versions(backend: Shared, tag: Tag) -> Versions:
    """The kept versions of a tag's model, newest first."""
    with backend.reading() as db:
        if not (found := model_versions.versions(db, tag)):
            raise HTTPException(404, str(tag_status.no_model(db, tag)))
    return Versions(results=[Version(**row._asdict()) for row in found])


@router.post("/tags/add", status_code=202)
def add_tag(
    backend: Shared,
    visitor: Asking,
    asked: NewTag,
    unless_exists: UnlessExists = False,
    unless_blocked: UnlessBlocked = False,
) -> Named:
    """Ask for a tag, from its name or from images that show it. A tag that is blocked is unblocked."""
    with backend.writing() as db:
        if unless_exists:
            refuse_existing(db, asked.tag)
        if unless_blocked:
            refuse_blocked(db, [asked.tag])
        if unknown := set(asked.examples) - images.known(db, asked.examples):
            raise no_image(min(unknown))
        return Named(tag=tags.ask_for(db, asked.tag, asked.description, asked.examples, visitor.name))


@router.post("/tags/block", status_code=204)
def block_tag(backend: Shared, asked: Block) -> None:
    """Hide a tag from every result and stop learning it, or undo that."""
    with backend.writing() as db:
        call(db, "block_tag", asked.tag, asked.blocked)


@router.post("/tags/rollback", status_code=202)
def roll_back(backend: Shared, asked: Rollback) -> Rollback:
    """Switch a tag to a kept version of its model."""
    with backend.writing() as db:
        return Rollback(tag=asked.tag, version=call(db, "roll_back", asked.tag, asked.version))


@router.post("/features/switch", status_code=204)
def switch_features(backend: Shared) -> None:
    """Finish a change of features that waits, though some images or tags then lose their results."""
    with backend.writing() as db:
        call(db, "switch_features")


@router.post("/retrain", status_code=202)
def retrain(
    backend: Shared, asked: Retraining | None = None, tag: Annotated[list[Tag] | None, Query()] = None
) -> Queued:
    """Queue the retraining of some tags, of all, or by default of those whose evidence has changed."""
    asked = asked or Retraining()
    named = {*asked.tags, *(tag or ())}
    if named and asked.all:
        raise HTTPException(422, "give tags or all, not both")
    with backend.writing() as db:
        if named:
            return Queued(queued=sum(call(db, "retrain", each) for each in named))
        return Queued(queued=call(db, "retrain" if asked.all else "retrain_stale"))

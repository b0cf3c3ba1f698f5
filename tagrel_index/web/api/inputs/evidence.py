"""Posting owner tags, clicks, search results and captions: one row, or a list."""

from collections.abc import Sequence
from typing import Annotated, TypeVar

from fastapi import APIRouter, Body, HTTPException
from pydantic import AliasChoices, BaseModel, Field
from sqlalchemy import Connection

from tagrel_index.limits import MAX_TAG_CHARACTERS
from tagrel_index.store.inputs import images, input_tables, owner_tags
from tagrel_index.web.api.precautions import AsTyped, as_meant
from tagrel_index.web.backend import Backend, Shared
from tagrel_index.web.shapes import Caption, Key, OneOrMany, Phrase, Posted, Tag, Words, no_image

router = APIRouter(tags=["evidence"])


class Row(Posted):
    image: Key = Field(validation_alias=AliasChoices("image", "image_key"), description="The image's key.")


class OwnerTag(Row):
    tag: Tag
    position: int | None = Field(default=None, ge=0, lt=2**31)


class Click(Row):
    query: Phrase
    clicks: int = Field(default=1, ge=0, lt=2**53)


class SearchResult(Row):
    query: Phrase
    rank: int = Field(ge=1, lt=2**31)
    engine: Annotated[Words, Field(max_length=MAX_TAG_CHARACTERS)] = "unknown"


class CaptionRow(Row):
    text: Caption


class Added(BaseModel):
    added: int
    unknown: list[str] = Field(description="Keys of no image. Their rows were left out, and the others stored.")


R = TypeVar("R", bound=Row)


def of_known_images(db: Connection, rows: Sequence[R]) -> tuple[list[R], list[str]]:
    keys = {row.image for row in rows}
    if not (known := images.known(db, keys)):
        raise no_image(rows[0].image)
    return [row for row in rows if row.image in known], sorted(keys - known)


def _add(backend: Backend, kind: str, rows: Sequence[Row]) -> Added:
    with backend.writing() as db:
        kept, unknown = of_known_images(db, rows)
        return Added(added=input_tables.add(db, kind, [row.model_dump() for row in kept]), unknown=unknown)


@router.post("/tags", status_code=201)
def add_owner_tags(backend: Shared, rows: Annotated[OneOrMany[OwnerTag], Body()], as_typed: AsTyped = False) -> Added:
    """Add owner tags. A pair that is there already is passed over."""
    if as_typed:
        with backend.reading() as db:
            meant = {word: as_meant(db, word) for word in {row.tag for row in rows}}
        rows = [row.model_copy(update={"tag": meant[row.tag]}) for row in rows]
    return _add(backend, "tags", rows)


@router.delete("/tags", status_code=204)
def remove_owner_tag(backend: Shared, image: Key, tag: Tag) -> None:
    """Remove an owner tag from an image. The image's file is not changed."""
    with backend.writing() as db:
        if not owner_tags.remove(db, image, tag):
            raise HTTPException(404, f"{image!r} has no owner tag {tag!r}")


@router.post("/clicks", status_code=201)
def add_clicks(backend: Shared, rows: Annotated[OneOrMany[Click], Body()]) -> Added:
    """Add search clicks. Rows add up, so a row sent twice counts twice."""
    return _add(backend, "clicks", rows)


@router.post("/searches", status_code=201)
def add_search_results(backend: Shared, rows: Annotated[OneOrMany[SearchResult], Body()]) -> Added:
    """Add the ranks that a search engine gave."""
    return _add(backend, "searches", rows)


@router.post("/captions", status_code=201)
def add_captions(backend: Shared, rows: Annotated[OneOrMany[CaptionRow], Body()]) -> Added:
    """Add titles, captions or descriptions. An image may have several, and a repeated one counts once."""
    return _add(backend, "captions", rows)

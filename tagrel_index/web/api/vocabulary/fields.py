"""Fields, items and the hierarchy."""

from typing import Annotated, Literal

from fastapi import APIRouter, Body, Query, Request
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from tagrel_index.store.inputs import images
from tagrel_index.store.models import tagging
from tagrel_index.store.vocabulary import fields, missing_values, relations
from tagrel_index.web import downloads
from tagrel_index.web.api.inputs.evidence import Added, Row, of_known_images
from tagrel_index.web.backend import Shared
from tagrel_index.web.shapes import (
    MAX_PAGE,
    MAX_ROWS,
    Key,
    Limit,
    Offset,
    OneOrMany,
    Page,
    Phrase,
    Posted,
    Tag,
    next_page,
)
from tagrel_index.web.wording import counted

router = APIRouter(tags=["fields"])


class FieldStatus(BaseModel):
    field: str
    origin: Literal["declared", "recognised"]
    tags: list[str]


class Fields(BaseModel):
    results: list[FieldStatus]


class NewField(Posted):
    field: Tag
    tags: list[Tag] | None = Field(default=None, max_length=MAX_ROWS, description="Default: all spelled field:value.")


class Implication(Posted):
    tag: Tag
    parent: Tag
    implied: bool = Field(default=True, description="False takes the step back.")


class Item(Row):
    item: Phrase | None


class Value(BaseModel):
    field: str
    tag: str
    probability: float | None


class ImageValue(Value):
    image: str


class ItemValue(Value):
    item: str


class ImageValues(BaseModel):
    results: list[ImageValue]


class ItemValues(BaseModel):
    results: list[ItemValue]


class MissingValue(BaseModel):
    field: str
    item: str | None
    image: str = Field(description="An item's first photo.")


class MissingValues(Page):
    results: list[MissingValue]


class MissingCount(BaseModel):
    missing: int
    items: int = Field(description="How many were looked at. An image that has no item counts as one.")
    complete: bool = Field(description="Whether those are all.")
    summary: str = Field(description="The same, in words for a person.")


class Estimate(BaseModel):
    field: str | None = Field(description="Null for the tags that are in no field.")
    written: float = Field(description="The share of the true tags that are written.")
    wrong: float = Field(description="The share of the written tags that are wrong.")
    selective: bool = Field(description="Whether owners tag only what is prominent.")


class Estimates(BaseModel):
    results: list[Estimate]


@router.get("/fields")
def list_fields(backend: Shared) -> Fields:
    """Tags of which an image has one at most."""
    with backend.reading() as db:
        return Fields(results=[FieldStatus(**row._asdict()) for row in fields.listed(db)])


@router.post("/fields", status_code=204)
def add_field(backend: Shared, asked: NewField) -> None:
    """Declare a field, or replace its values."""
    with backend.writing() as db:
        fields.declare(db, asked.field, asked.tags)


@router.delete("/fields", status_code=204)
def remove_field(backend: Shared, field: Tag) -> None:
    """Say that a field is none, whether it was declared or recognised."""
    with backend.writing() as db:
        fields.refuse(db, field)


@router.get("/fields/values")
def field_values(backend: Shared, image: Annotated[list[Key], Query(max_length=MAX_PAGE)]) -> ImageValues:
    """These images' value of each field. Repeat `image` for more."""
    with backend.reading() as db:
        return ImageValues(
            results=[ImageValue(image=row.subject, **row._asdict()) for row in fields.of_images(db, image)]
        )


@router.get("/fields/missing")
def list_missing_values(
    request: Request, backend: Shared, field: Tag | None = None, limit: Limit = 100, offset: Offset = 0
) -> MissingValues:
    """The items that neither a person nor a model has given a value of this field, or of any one field."""
    with backend.writing() as db:  # the rows are streamed, which takes a transaction
        found = list(missing_values.listed(db, field and fields.named(db, field), limit + 1, offset))
    return MissingValues(
        results=[MissingValue(**row._asdict()) for row in found[:limit]], next=next_page(request, found, limit, offset)
    )


@router.get("/fields/missing/count")
def count_missing_values(
    backend: Shared, field: Tag, newest: Annotated[int | None, Query(ge=1, le=10**9)] = None
) -> MissingCount:
    """How many items have no value of a field: of all, or of so many of the `newest`."""
    with backend.reading() as db:
        field = fields.named(db, field)
        by_field, items, complete = missing_values.counted(db, newest)
    missing = by_field.get(field, 0)
    summary = f"{missing:,} of {'' if complete else 'the newest '}{counted(items, 'item')}"
    return MissingCount(missing=missing, items=items, complete=complete, summary=summary)


@router.get("/fields/missing/export", response_class=StreamingResponse)
def download_missing_values(
    backend: Shared, field: Tag | None = None, format: downloads.TableForm = "csv"
) -> StreamingResponse:
    """The whole list of the items that have no value."""
    with backend.writing() as db:
        found = missing_values.listed(db, field and fields.named(db, field))
        return downloads.of_table(missing_values.Missing._fields, found, "missing-values", format)


@router.post("/items", status_code=201)
def set_items(backend: Shared, rows: Annotated[OneOrMany[Item], Body()]) -> Added:
    """Say which item each image shows. Null says none."""
    with backend.writing() as db:
        kept, unknown = of_known_images(db, rows)
        return Added(added=images.set_items(db, {row.image: row.item for row in kept}), unknown=unknown)


@router.get("/items/values")
def item_values(backend: Shared, item: Annotated[list[Phrase], Query(max_length=MAX_PAGE)]) -> ItemValues:
    """These items' value of each field, from all of their photos. Repeat `item` for more."""
    with backend.reading() as db:
        return ItemValues(results=[ItemValue(item=row.subject, **row._asdict()) for row in fields.of_items(db, item)])


@router.post("/tags/imply", status_code=204)
def imply(backend: Shared, asked: Implication) -> None:
    """Say that whatever shows a tag shows its parent too. A cycle is refused."""
    with backend.writing() as db:
        relations.imply(db, asked.tag, asked.parent, asked.implied)


@router.get("/tagging")
def read_tagging(backend: Shared) -> Estimates:
    """How complete and how wrong the collection's tags are estimated to be."""
    with backend.reading() as db:
        return Estimates(results=[Estimate(**row._asdict()) for row in tagging.listed(db)])

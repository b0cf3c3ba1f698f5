"""Following the tables of an application that shares the database."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Literal

from fastapi import APIRouter
from pydantic import BaseModel, Field
from sqlalchemy import Connection
from sqlalchemy.exc import ProgrammingError

from tagrel_index.errors import InputError
from tagrel_index.store.attach import attachments
from tagrel_index.store.database.connection import explain
from tagrel_index.web.api.vocabulary.tags import Queued
from tagrel_index.web.backend import Backend, Shared
from tagrel_index.web.shapes import MAX_PAGE, Phrase, Posted, Tag, Words

router = APIRouter(tags=["tables"])


class Attachment(BaseModel):
    table_name: str
    key_prefix: str
    mode: str
    related_tables: list[str]
    images: int
    pending: int = Field(description="Changes that wait for a worker.")
    comparing: bool
    compared_at: datetime | None
    differences: int | None = Field(description="How many the last comparison found.")
    problem: str | None


class Attachments(BaseModel):
    results: list[Attachment]


class Described(Posted):
    table: Phrase
    tags_column: Phrase | None = None
    field_columns: list[Phrase] = Field(default=[], max_length=MAX_PAGE)
    title_column: Phrase | None = None
    item_column: Phrase | None = None
    owner_column: Phrase | None = None


class Photos(Described):
    key_column: Phrase
    uri_column: Phrase | None = None
    content_column: Phrase | None = None
    key_prefix: Words = ""
    mode: Literal["immediate", "light"] | None = None


class Related(Described):
    related: Phrase
    related_column: Phrase
    equals_column: Phrase
    through: Phrase | None = None
    tag_column: Phrase | None = None
    field: Tag | None = None


class Attached(BaseModel):
    rows: int


class Comparison(Posted):
    table: Phrase | None = None


class Detachment(Posted):
    table: Phrase
    keep_images: bool | None = Field(
        default=None, description="Keep all its images, or none. Default: those with judgments or other own evidence."
    )


@contextmanager
def _naming_tables(backend: Backend) -> Iterator[Connection]:
    """A transaction in which an unknown or unfit table or column is the caller's mistake, and not the server's."""
    try:
        with backend.writing() as db:
            yield db
    except ProgrammingError as error:
        raise InputError(explain(error)) from None


@router.get("/tables")
def list_tables(backend: Shared) -> Attachments:
    """The attached tables, and what is wrong with them."""
    with backend.reading() as db:
        return Attachments(results=[Attachment(**row._asdict()) for row in attachments.listed(db)])


@router.post("/tables/attach")
def attach_table(backend: Shared, asked: Photos) -> Attached:
    """Follow a table of photos, or change how it is followed."""
    with _naming_tables(backend) as db:
        return Attached(rows=attachments.attach(db, asked.model_dump()))


@router.post("/tables/relate", status_code=204)
def relate_table(backend: Shared, asked: Related) -> None:
    """Follow a table that is joined to an attached one, for what it says of the photos."""
    with _naming_tables(backend) as db:
        attachments.attach_related(db, asked.model_dump())


@router.post("/tables/compare", status_code=202)
def compare_tables(backend: Shared, asked: Comparison | None = None) -> Queued:
    """Have workers compare an attached table, or all, with tagrel's side and mend what differs."""
    with _naming_tables(backend) as db:
        return Queued(queued=attachments.compare(db, asked.table if asked else None))


@router.post("/tables/detach", status_code=204)
def detach_table(backend: Shared, asked: Detachment) -> None:
    """Stop following a table, and remove the images that hold only what it gave them."""
    with _naming_tables(backend) as db:
        attachments.detach(db, asked.table, asked.keep_images)

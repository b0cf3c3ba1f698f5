"""What the search page and the API share: a search's parameters, waiting for a free slot, paging, and facets."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, Self, cast
from uuid import UUID

from fastapi import HTTPException
from pydantic import BaseModel, ConfigDict, Field, model_validator
from sqlalchemy import Connection

from tagrel_index.boxes import Box
from tagrel_index.pipeline import directions
from tagrel_index.store.jobs import tag_status
from tagrel_index.store.search import bookmarks, searches
from tagrel_index.web.backend import Backend
from tagrel_index.web.recent_reads import Answer
from tagrel_index.web.shapes import MAX_PAGE, BoxText, Conditions, Key, Phrase, Tag

MAX_TAGS = 20
PATIENCE = 10  # seconds that a search waits for its turn
NEAREST = 2000
"""A search by phrase or likeness ranks every image. Paging by offset stops after this many; a cursor goes on."""
COUNTED = 1000
"""Facets count this many of the best results, unless more are asked for."""


class Search(BaseModel):
    model_config = ConfigDict(validate_by_name=True)

    tag: list[Tag] = Field(
        default=[], max_length=MAX_TAGS, description="A tag or a file name. Repeat it for images that show several."
    )
    none_of: list[Tag] = Field(
        default=[], alias="not", max_length=MAX_TAGS, description="Leave out what carries it or probably shows it."
    )
    text: Phrase | None = Field(default=None, description="Rank by a phrase. Tags then only filter.")
    words: Phrase | None = Field(
        default=None, description='Words in the picture, title or caption. It takes "a phrase", or, and -word.'
    )
    like: Key | None = Field(default=None, description="Rank by likeness to this image. Tags then only filter.")
    box: BoxText | None = Field(default=None, description="Look for only this part of `like`: xmin,ymin,xmax,ymax.")
    picture: UUID | None = Field(default=None, description="Rank by likeness to a picture that was posted here.")
    min_probability: float | None = Field(default=None, ge=0, le=1, description="Of each tag; not below the floor.")
    owners_only: bool = Field(default=False, description="Only where the owner gave each tag, and is not doubted.")
    owner: str | None = None
    key_prefix: str | None = None
    among: list[Key] = Field(default=[], max_length=MAX_PAGE, description="Only these keys; repeat it for more.")
    where: Conditions = []

    @model_validator(mode="after")
    def _one_likeness(self) -> Self:
        if self.like and self.picture:
            raise ValueError("give like or picture, not both")
        if self.box and not self.like:
            raise ValueError("box is a part of the image that like names, so give that too")
        return self

    @property
    def by_vector(self) -> bool:
        return bool(self.text or self.like or self.picture)

    @property
    def by_tags(self) -> bool:
        return bool(self.tag) and not (self.by_vector or self.words)

    @property
    def is_given(self) -> bool:
        filters = self.owner, self.key_prefix, self.among, self.where
        return self.by_vector or any((self.tag, self.none_of, self.words, *filters))


class Hit(BaseModel):
    image: str
    score: float | None = Field(description="The model's decision value, or the cosine for text and like.")
    probability: float | None = Field(description="That it shows every tag; 1 once judged so, null without a model.")
    user_tagged: bool | None = Field(description="Whether its owner wrote every tag.")
    doubted: bool | None = Field(description="Whether the picture does not support one that its owner wrote.")
    line: str | None = Field(description="In a search by words, the line of its texts that matched.")
    box: list[float] | None = Field(description="Where a phrase, a box or a picture fits best: xmin, ymin, xmax, ymax.")


class Results(NamedTuple):
    hits: list[Hit]
    next: UUID | None = None
    """The cursor of the next page, if there is one."""
    previous: UUID | None = None
    """The cursor of the page before. The first page needs none."""


@contextmanager
def in_turn(backend: Backend, asked: Search) -> Iterator[None]:
    """Wait for one of the slots for searches by tag. Other searches take longer, so they run without taking a slot."""
    if not asked.by_tags:
        yield
        return
    if not backend.searching.acquire(timeout=PATIENCE):
        raise HTTPException(503, "too many searches are waiting")
    try:
        yield
    finally:
        backend.searching.release()


def answer_in_turn(
    backend: Backend, asked: Search, question: str, read: Callable[[Connection], Answer], keep: bool = True
) -> Answer:
    """What `read` gives, from memory if it would give the same. It has a connection, so it must open no other."""
    asked_at = time.monotonic()
    with in_turn(backend, asked):
        if (known := backend.recent.known_since(asked_at, question)) is not None:
            return cast(Answer, known)
        with backend.reading() as db:
            # What a replica or the workers answer can change although nothing is written.
            if backend.replica or asked.by_vector or not keep:
                return read(db)
            return backend.recent.answer(db, question, lambda: read(db))


def require_something(asked: Search) -> None:
    if not asked.is_given:
        raise HTTPException(422, "give tag, words, text, like or a filter, as in /api/v1/search?tag=dog")


def refuse_unsearchable(db: Connection, words: list[str]) -> None:
    for word in searches.unsearchable(db, words):
        raise HTTPException(404, str(tag_status.no_model(db, word)))


def checked_query(backend: Backend, asked: Search) -> searches.Query:
    require_something(asked)
    with backend.reading() as db:
        refuse_unsearchable(db, [*asked.tag, *asked.none_of])
    return query_of(backend, asked)


def query_of(backend: Backend, asked: Search) -> searches.Query:
    query = searches.Query(
        asked.tag,
        asked.none_of,
        asked.min_probability,
        asked.owner,
        asked.key_prefix,
        asked.among or None,
        like_image=asked.like,
        owners_only=asked.owners_only,
        words=asked.words,
        matching=asked.where,
        like_box=Box.checked(asked.box) if asked.box else None,
    )
    if not (asked.text or asked.picture):
        return query
    with backend.bench() as (bench, db):
        if asked.text:
            query = query._replace(phrase_vector=directions.of_phrase(bench, db, asked.text))
        if asked.picture:
            vector, sources = bookmarks.picture(db, asked.picture)
            query = query._replace(like_vector=vector, sources=sources)
        return query._replace(window_weights=directions.on_windows(bench, db, query.phrase_vector, query.like_vector))


def find(
    backend: Backend, db: Connection, query: searches.Query, limit: int, offset: int, cursor: UUID | None
) -> Results:
    if offset >= NEAREST and (query.phrase_vector or query.like_image or query.like_vector):
        return Results([])
    shown, previous = bookmarks.trail(db, cursor) if cursor else (None, None)
    found = searches.find(db, query._replace(except_keys=shown), limit + 1, offset, backend.replica)
    hits = [Hit(image=row.image_key, **row._asdict()) for row in found[:limit]]
    if len(found) <= limit:
        return Results(hits, None, previous)
    following, transaction = bookmarks.after_page(db, cursor, [hit.image for hit in hits])
    if transaction:
        backend.recent.overlook(transaction)
    return Results(hits, following, previous)


class Facet(BaseModel):
    field: str | None
    tag: str
    images: int


class Facets(BaseModel):
    results: list[Facet]
    counted: int = Field(description="How many images the counts are of.")
    complete: bool = Field(description="Whether those are all that the search finds.")


def count_facets(backend: Backend, db: Connection, query: searches.Query, best: int) -> Facets:
    keys = [row.image_key for row in searches.find(db, query, best + 1, replica=backend.replica)]
    counts = [Facet(**row._asdict()) for row in searches.facets(db, query, keys[:best])]
    return Facets(results=counts, counted=len(keys[:best]), complete=len(keys) <= best)

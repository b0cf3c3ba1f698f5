"""One search for the page and the API: by tags, by a phrase, or by likeness."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from fastapi import HTTPException
from pydantic import BaseModel, ConfigDict, Field, model_validator

from tagrel_index.pipeline.questions import lookup
from tagrel_index.store import images, relevance
from tagrel_index.web.backend import Backend
from tagrel_index.web.shapes import Key, Phrase, Tag, no_image

MAX_TAGS = 20
PATIENCE = 10  # seconds that a search waits for its turn
NEAREST = 2000
"""A phrase or a likeness ranks every image, and only this many of the best count as results."""


class Search(BaseModel):
    model_config = ConfigDict(validate_by_name=True)

    tag: list[Tag] = Field(default=[], max_length=MAX_TAGS, description="Repeat it for images that show several tags.")
    none_of: list[Tag] = Field(
        default=[], alias="not", max_length=MAX_TAGS, description="Leave out what probably shows it."
    )
    text: Phrase | None = Field(default=None, description="Rank by a phrase. Tags then only filter.")
    like: Key | None = Field(default=None, description="Rank by likeness to this image. Tags then only filter.")
    min_probability: float | None = Field(default=None, ge=0, le=1, description="Of each tag; not below the floor.")
    owner: str | None = None
    key_prefix: str | None = None

    @model_validator(mode="after")
    def _one_ranking(self) -> Self:
        if self.text and self.like:
            raise ValueError("give text or like, not both")
        if (self.text or self.like) and (self.min_probability or self.owner or self.key_prefix):
            raise ValueError("min_probability, owner and key_prefix go with a search by tags only")
        return self

    @property
    def ranks(self) -> bool:
        return bool(self.tag or self.text or self.like)


class Hit(BaseModel):
    image: str
    score: float | None = Field(description="The model's decision value, or the cosine for text and like.")
    probability: float | None = Field(default=None, description="That the image shows every tag; 1 once judged so.")
    user_tagged: bool | None = Field(default=None, description="Whether its owner wrote every tag.")


@contextmanager
def in_turn(backend: Backend, asked: Search) -> Iterator[None]:
    """A search by phrase or likeness waits for the workbench instead, and must not hold up those by tag."""
    if asked.text or asked.like or not asked.tag:
        yield
        return
    if not backend.searching.acquire(timeout=PATIENCE):
        raise HTTPException(503, "too many searches are waiting")
    try:
        yield
    finally:
        backend.searching.release()


def find(backend: Backend, asked: Search, limit: int, offset: int) -> list[Hit]:
    if asked.text or asked.like:
        return _nearest(backend, asked)[offset : offset + limit]
    with backend.reading() as db:
        found = relevance.search(
            db, asked.tag, asked.none_of, asked.min_probability, asked.owner, asked.key_prefix, limit, offset
        )
    return [
        Hit(image=key, score=score, probability=chance, user_tagged=owned) for _, key, score, chance, owned in found
    ]


def _nearest(backend: Backend, asked: Search) -> list[Hit]:
    with backend.bench() as (bench, db):
        if asked.like is None:
            nearest = lookup.images_for_phrase(bench, db, asked.text or "", NEAREST)
        elif example := images.listed(db, [asked.like]):
            nearest = lookup.similar_images(bench, db, example[0].id, NEAREST)
        else:
            raise no_image(asked.like)
        kept = {key for _, key, _ in nearest}
        for tag in asked.tag:
            kept &= relevance.probably_showing(db, list(kept), tag)
        for tag in asked.none_of:
            kept -= relevance.probably_showing(db, list(kept), tag)
    return [Hit(image=key, score=cosine) for _, key, cosine in nearest if key in kept]

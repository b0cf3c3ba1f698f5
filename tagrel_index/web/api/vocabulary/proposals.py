"""The new tags and the aliases that tagrel proposes. The routes that add, block and alias a tag answer them."""

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from tagrel_index.store.inputs import captions
from tagrel_index.store.vocabulary import proposed_aliases
from tagrel_index.web.backend import Shared
from tagrel_index.web.shapes import Limit, Offset, Page, Tag, next_page

router = APIRouter(tags=["tags"])


class ProposedTag(BaseModel):
    tag: str
    images: int = Field(description="How many have the word in a caption.")


class ProposedAlias(BaseModel):
    alias: str
    tag: str
    reason: str = Field(description="spelling or translation.")


class Proposals(Page):
    tags: list[ProposedTag]
    aliases: list[ProposedAlias]


@router.get("/proposals")
def list_proposals(request: Request, backend: Shared, limit: Limit = 100, offset: Offset = 0) -> Proposals:
    """Frequent words of the captions that are no tag, and tags that are probably one. The commonest come first."""
    with backend.reading() as db:
        words, aliases = captions.proposed_tags(db, offset + limit + 1)[offset:], proposed_aliases.listed(db)[offset:]
    return Proposals(
        tags=[ProposedTag(**row._asdict()) for row in words[:limit]],
        aliases=[ProposedAlias(**row._asdict()) for row in aliases[:limit]],
        next=next_page(request, words, limit, offset) or next_page(request, aliases, limit, offset),
    )


@router.delete("/proposals/aliases", status_code=204)
def refuse_alias(backend: Shared, alias: Tag, tag: Tag) -> None:
    """Say that two tags differ, so that they are not proposed again."""
    with backend.writing() as db:
        proposed_aliases.refuse(db, alias, tag)

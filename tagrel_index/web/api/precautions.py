"""Checks that a request can ask for, so that a name which a person typed does not do more than they meant."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import Query
from sqlalchemy import Connection

from tagrel_index.store.vocabulary import fields, tag_usage
from tagrel_index.web.advice import Link, Refusal
from tagrel_index.web.rendering import url

UnlessBlocked = Annotated[bool, Query(description="Answer 409, and change nothing, if a tag is blocked.")]
UnlessExists = Annotated[bool, Query(description="Answer 409, and change nothing, if the tag exists already.")]
AsTyped = Annotated[bool, Query(description="Take `grey` for `colour:grey`, if it is no tag itself.")]


def as_meant(db: Connection, word: str) -> str:
    """The value of a field that a bare word stands for, or else the word."""
    values = fields.values_called(db, word)
    if len(values) > 1:
        raise Refusal(409, f"“{word}” may mean {' or '.join(values)}, so nothing was added. Give the whole name")
    return values[0] if values else word


def refuse_blocked(db: Connection, words: Sequence[str]) -> None:
    for usage in tag_usage.of(db, words):
        if usage.blocked:
            cause = f"the tag “{usage.tag}” is blocked, so nothing was added. An admin can unblock it on its page"
            raise Refusal(409, cause, link=_page_of(usage.tag))


def refuse_existing(db: Connection, word: str) -> None:
    [usage] = tag_usage.of(db, [word])
    if usage.exists:
        alias = f", as another name for “{usage.tag}”" if usage.is_alias else ""
        blocked = ", and is blocked" if usage.blocked else ""
        cause = f"the tag “{word}” exists already{alias}{blocked}. Nothing was changed"
        raise Refusal(409, cause, link=_page_of(usage.tag))


def _page_of(tag: str) -> Link:
    return Link("Open the tag", url("/tag", name=tag))

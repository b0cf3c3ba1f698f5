"""Merging and removing tags, and the GET routes that say what a change would do, so that a person can be asked."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query
from pydantic import BaseModel, Field
from sqlalchemy import Connection

from tagrel_index.store.audits import stakes
from tagrel_index.store.database.connection import call
from tagrel_index.store.vocabulary import fields, tag_usage
from tagrel_index.web.api.vocabulary.tags import Named
from tagrel_index.web.backend import Shared
from tagrel_index.web.shapes import MAX_PAGE, Posted, Tag
from tagrel_index.web.wording import counted, listing

router = APIRouter(tags=["tags"])


class Alias(Posted):
    alias: Tag
    tag: Tag | None = Field(description="Null makes the alias a tag of its own again.")


class Removal(Named):
    forget: bool = Field(default=False, description="Delete it even if the collection itself has it, and block it.")


class Preview(BaseModel):
    summary: str = Field(description="What would happen, in sentences for a person.")
    owner_tags: int = Field(description="How many images carry the tag that would be merged or removed.")
    judgments: int
    aliases: list[str] = Field(description="Its other names, which would go with it.")


class AddingPreview(BaseModel):
    exists: bool
    summary: str = Field(description="What a person should know first. It is empty for a new name.")


class Stake(BaseModel):
    audit_id: int
    pairs: int = Field(description="How many certified pairs it would lose.")


class Stakes(BaseModel):
    results: list[Stake]
    summary: str = Field(description="The same, in sentences for a person. It is empty if nothing would lapse.")


@router.get("/tags/stakes")
def preview_lapses(
    backend: Shared,
    tag: Annotated[list[Tag], Query(default_factory=list, max_length=MAX_PAGE)],
    field: Tag | None = None,
    withdrawn: Annotated[bool, Query(description="The tags would not be suggested at all any more.")] = False,
) -> Stakes:
    """The certificates that lapse if these tags, a field's values, or by default all tags get other models."""
    with backend.reading() as db:
        tag += fields.values_of(db, field) if field else []
        found = stakes.counted(db, tag if tag or field else None, withdrawn)
    lost = listing([f"{counted(row.pairs, 'suggestion')} of audit {row.audit_id}" for row in found])
    summary = f"This can end the certificate for {lost}. Download them first, or renew the audit afterwards."
    return Stakes(results=[Stake(**row._asdict()) for row in found], summary=summary if found else "")


@router.get("/tags/add")
def preview_adding(backend: Shared, tag: Tag) -> AddingPreview:
    """Whether examples that are given this name would join a tag that exists. Nothing is changed."""
    with backend.reading() as db:
        [usage] = tag_usage.of(db, [tag])
        if not usage.exists or usage.blocked:
            return AddingPreview(exists=usage.exists, summary="")
        its_rows = _in_words(tag_usage.rows_under(db, usage.tag))
    said = [f"“{tag}” is another name for “{usage.tag}”."] if usage.is_alias else []
    said.append(f"The tag “{usage.tag}” exists already{', with ' + its_rows if its_rows else ''}.")
    said.append("Add the ticked images to it? For a tag of their own, cancel and give another name.")
    return AddingPreview(exists=True, summary=" ".join(said))


@router.get("/tags/alias")
def preview_alias(backend: Shared, alias: Tag, tag: Tag) -> Preview:
    """What making one name an alias of a tag would merge. Nothing is changed."""
    with backend.reading() as db:
        source, target = tag_usage.of(db, [alias, tag])
        if tag_usage.name_of(db, alias) == tag_usage.name_of(db, tag):
            raise HTTPException(409, f"“{alias}” and “{tag}” are one tag already")
        moved = tag_usage.rows_under(db, alias)
    if source.is_alias:
        said = [f"“{alias}” is another name for “{source.tag}”, and will mean “{target.tag}” instead."]
    elif source.exists:
        said = [f"The tag “{source.tag}” will be merged into “{target.tag}”."]
    else:
        said = [f"“{alias}” is a new word, and will be another name for “{target.tag}”."]
    if its_rows := _in_words(moved):
        said.append(f"Its {its_rows} will count towards “{target.tag}”.")
    if target.blocked:
        said.append(f"“{target.tag}” is blocked, so it will be hidden under both names.")
    elif source.blocked:
        said.append(f"“{source.tag}” is blocked now, and what it hides will be shown again.")
    said.append(f"You can undo this on the page of “{target.tag}”.")
    return Preview(summary=" ".join(said), **moved._asdict())


@router.post("/tags/alias", status_code=204)
def alias_tag(backend: Shared, asked: Alias) -> None:
    """Count the evidence of one tag towards another, or undo that."""
    with backend.writing() as db:
        call(db, "alias_tag", asked.alias, asked.tag)


@router.get("/tags/remove")
def preview_removal(backend: Shared, tag: Tag, forget: bool = False) -> Preview:
    """What removing a tag would delete. Nothing is changed."""
    with backend.reading() as db:
        tag = _removable(db, tag, forget)
        lost = tag_usage.rows_under(db, tag)
        its_name = "" if tag_usage.is_removable(db, tag) else " Its name stays blocked, or it would be learned again."
    its_rows = f", with its {words}" if (words := _in_words(lost)) else ""
    summary = f"The tag “{tag}” will be deleted{its_rows}.{its_name} This cannot be undone."
    return Preview(summary=summary, **lost._asdict())


@router.post("/tags/remove", status_code=202)
def remove_tag(backend: Shared, asked: Removal) -> Named:
    """Delete a tag with its models, results, owner tags and judgments."""
    with backend.writing() as db:
        call(db, "forget_tag", tag := _removable(db, asked.tag, asked.forget))
    return Named(tag=tag)


def _removable(db: Connection, word: str, forget: bool) -> str:
    """The tag as the views spell it. Raises if it cannot be removed."""
    [usage] = tag_usage.of(db, [word])
    if not usage.exists:
        raise HTTPException(404, f"there is no tag “{word}”")
    if usage.is_alias:
        raise HTTPException(409, f"“{word}” is another name for “{usage.tag}”; undo the alias instead")
    if not (forget or tag_usage.is_removable(db, word)):
        raise HTTPException(409, f"“{usage.tag}” comes from the collection itself, and would return; block it instead")
    return usage.tag


def _in_words(rows: tag_usage.Rows) -> str:
    counts = {"tagged image": rows.owner_tags, "judgment": rows.judgments, "other name": len(rows.aliases)}
    return listing([counted(number, noun) for noun, number in counts.items() if number])

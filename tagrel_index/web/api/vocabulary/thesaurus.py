"""The thesaurus in and out, and restricting its branches."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response, UploadFile
from pydantic import BaseModel, Field

from tagrel_index.formats.options import ReadOptions
from tagrel_index.formats.text import Source
from tagrel_index.formats.thesauri.reading import read_thesaurus
from tagrel_index.pipeline.importing import thesaurus
from tagrel_index.store.database.connection import call
from tagrel_index.store.vocabulary import terms
from tagrel_index.web.api.vocabulary.tags import Named
from tagrel_index.web.backend import Shared
from tagrel_index.web.shapes import Limit, Offset, Page, Posted, Tag, next_page

router = APIRouter(tags=["tags"])

Restriction = Literal["search_only", "off"]
MEDIA_TYPES = {"turtle": "text/turtle", "xml": "application/rdf+xml", "json-ld": "application/ld+json"}


class Term(BaseModel):
    term_id: str | None = Field(description="Null for a plain tag.")
    tag: str
    label: str
    broader: list[str]
    broader_ids: list[str | None]
    variants: list[str]
    restriction: Restriction | None


class Terms(Page):
    results: list[Term]


class ThesaurusUpload(Posted):
    file: list[UploadFile] = Field(max_length=1, description="A table of id,label,broader, or SKOS.")
    prune: bool = Field(default=False, description="Make plain tags of the terms that the file no longer has.")
    force: bool = Field(default=False, description="Go on although most of the terms would be renamed.")


class ImportedThesaurus(BaseModel):
    terms: int
    new: int
    renamed: int
    moved: int
    missing: int = Field(description="Terms from before that the file lacks.")
    sharing_a_label: int
    unplaced: list[str] = Field(description="Tags on images that could mean several terms.")


class Restrict(Named):
    restriction: Restriction | None = Field(
        description="search_only is never proposed, and off has no model at all. Null lifts the restriction."
    )
    branch: bool = Field(default=True, description="Whether it holds for every tag below this one too.")


class Restricted(BaseModel):
    tags: int = Field(description="How many tags it concerns.")


@router.get("/terms")
def list_terms(
    request: Request, backend: Shared, under: Tag | None = None, limit: Limit = 100, offset: Offset = 0
) -> Terms:
    """The thesaurus, or the branch of one tag."""
    with backend.reading() as db:
        found = terms.listed(db, under, limit + 1, offset)
    return Terms(
        results=[Term(**row._asdict()) for row in found[:limit]], next=next_page(request, found, limit, offset)
    )


@router.get("/terms/export", response_class=Response, responses={200: {"content": {"text/turtle": {}}}})
def export_thesaurus(backend: Shared, format: Literal["turtle", "xml", "json-ld"] = "turtle") -> Response:
    """The thesaurus as SKOS."""
    from tagrel_index.formats.thesauri.skos import skos_text  # rdflib is slow to load

    with backend.reading() as db:
        every = terms.for_export(db)
    return Response(skos_text(every, format), media_type=MEDIA_TYPES[format])


@router.post("/terms/import", status_code=202)
def import_thesaurus(
    backend: Shared, form: Annotated[ThesaurusUpload, Form(media_type="multipart/form-data")]
) -> ImportedThesaurus:
    """Add or update a thesaurus. Terms that are renamed or moved keep their judgments."""
    [upload], options = form.file, ReadOptions()
    given = read_thesaurus(Source(upload.filename or "the file", upload.file), options)
    with backend.writing() as db:
        return ImportedThesaurus(**thesaurus.import_thesaurus(db, given, options, form.prune, form.force)._asdict())


@router.post("/tags/restrict")
def restrict_tag(backend: Shared, asked: Restrict) -> Restricted:
    """Keep a tag and its branch from being proposed, or switch them off, or undo that."""
    with backend.writing() as db:
        return Restricted(tags=call(db, "restrict_tag", asked.tag, asked.restriction, asked.branch))

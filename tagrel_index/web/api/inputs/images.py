"""Uploading images, and reading their tags."""

import asyncio
import hashlib
import time
from typing import Annotated, Literal

from fastapi import APIRouter, Form, HTTPException, Query, Request, Response, UploadFile
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field

from tagrel_index.errors import InputError
from tagrel_index.features.parts.files import check_header
from tagrel_index.formats.photos.keywords import Keywords, keywords_inside, unique
from tagrel_index.limits import MAX_TAG_CHARACTERS, MAX_TAGS_PER_IMAGE
from tagrel_index.pipeline.questions.explain import Explanation, explain
from tagrel_index.store.inputs import captions, descriptions, images
from tagrel_index.store.results import relevance
from tagrel_index.web.api.precautions import AsTyped, as_meant
from tagrel_index.web.backend import Backend, Shared
from tagrel_index.web.guard import check_upload_size
from tagrel_index.web.rendering import url
from tagrel_index.web.shapes import (
    Caption,
    Key,
    Limit,
    Offset,
    OnlyKeys,
    Page,
    Posted,
    Words,
    next_page,
    no_image,
)

router = APIRouter(tags=["images"])

USUAL_WAIT = 60
NO_PREVIEW = """<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 160 120" width="640" height="480">
<g fill="none" stroke="#8b8f98" stroke-width="2" stroke-linejoin="round" opacity=".7">
<rect x="62" y="45" width="36" height="30" rx="4"/><path d="m62 69 10-10 9 9 5-5 12 10"/><circle cx="88" cy="54" r="2"/>
</g></svg>"""

Wait = Annotated[Annotated[float, Field(ge=0, le=300)] | bool, Field(union_mode="left_to_right")]
WAIT = f"Seconds to wait for the annotations, up to 300; true means {USUAL_WAIT}."
VERSION = "Any text, to give a key's new picture a new address. An open page never asks twice for one address."


class Upload(Posted):
    file: list[UploadFile] = Field(max_length=1, description="One image.")
    key: Key | None = Field(
        default=None, description="Replaces the image of that key. Default: uploads/ and the file's name."
    )
    tags: list[Annotated[Words, Field(max_length=MAX_TAG_CHARACTERS)]] = Field(
        default=[], max_length=MAX_TAGS_PER_IMAGE, description="An owner tag; repeat it for more."
    )
    owner: Words | None = None
    item: Words | None = Field(default=None, description="The thing that it shows, which other photos may share.")
    caption: Caption | None = Field(default=None, description="Its title or description.")
    keywords: bool = Field(default=True, description="Whether to take owner tags, owner and title from the file too.")
    wait: Wait = Field(default=False, description=WAIT)


class Annotation(BaseModel):
    tag: str
    rank: int
    probability: float


class Image(BaseModel):
    image: str = Field(description="The key.")
    owner: str | None
    item: str | None
    state: Literal["pending", "done", "failed", "waiting"]
    learned: bool = Field(description="False while no tag is learned, so that a done image cannot have any.")
    error: str | None
    annotations: list[Annotation]


class Relevance(BaseModel):
    tag: str
    rank: int | None = Field(description="Its place among the annotations.")
    probability: float | None = Field(description="Null without a model, and below the floor.")
    score: float | None
    user_tagged: bool
    judgment: bool | None
    suspect: bool
    suggestion: str | None = Field(description="For a suspect, the value of its field that was probably meant.")
    why: Explanation | None = None


class TaggedImage(Image):
    tags: list[Relevance] = Field(description="Its annotations, owner tags and judged tags.")


class Uploaded(TaggedImage):
    already_here: bool = Field(description="Whether it had this very file. Its keywords are then not taken again.")


class Images(Page):
    results: list[Image]


@router.post("/images", status_code=201, responses={202: {"model": Uploaded, "description": "Not yet annotated"}})
async def upload(
    backend: Shared,
    response: Response,
    form: Annotated[Upload, Form(media_type="multipart/form-data")],
    wait: Annotated[Wait, Query(description=WAIT)] = False,
    as_typed: AsTyped = False,
) -> Uploaded:
    """Add an image. Sending it again is safe."""
    key, already_here = await run_in_threadpool(_store, backend, form, as_typed)
    patience = wait or form.wait
    deadline = time.monotonic() + (USUAL_WAIT if patience is True else patience)
    pause = 0.05
    while (image := await run_in_threadpool(_read, backend, key)).state == "pending" and time.monotonic() < deadline:
        await asyncio.sleep(pause := min(1.2 * pause, 1))
    if image.state == "failed":
        raise HTTPException(422, f"{key}: {image.error}")
    response.status_code = 201 if image.state == "done" else 202
    response.headers["Location"] = url("/api/v1/images", key=key)
    return Uploaded(**dict(image), already_here=already_here)


def _store(backend: Backend, form: Upload, as_typed: bool) -> tuple[str, bool]:
    """Returns the key, and whether it had this file already."""
    [file] = form.file
    check_upload_size(backend.settings, file.size or 0)
    name, content = (file.filename or "").replace("\0", ""), file.file.read()
    try:
        check_header(content)  # Only the header is checked here. A worker decodes the picture.
    except InputError as error:
        raise HTTPException(415, f"{name}: {error if content else 'the file is empty'}") from None
    inside = keywords_inside(content) if form.keywords else Keywords([], None)
    with backend.writing() as db:
        key = form.key or images.upload_key(db, name, content)
        if already_here := images.has_content(db, key, content):
            inside = Keywords([], None)  # A keyword that somebody has removed since must not return.
        given = [as_meant(db, tag) for tag in form.tags] if as_typed else form.tags
        tags = unique([*given, *inside.with_parents])
        images.add(db, key, content, tags, form.owner or inside.owner, form.item or None)
        captions.add(db, key, [text for text in (form.caption, *inside.captions) if text])
    return key, already_here


def _read(backend: Backend, key: str) -> TaggedImage:
    with backend.reading() as db:
        if not (found := images.listed(db, [key])):
            raise no_image(key)
        return TaggedImage(
            **found[0]._asdict(), tags=[Relevance(**row._asdict()) for row in relevance.of_image(db, key)]
        )


@router.get("/images")
def list_images(
    request: Request,
    backend: Shared,
    key: OnlyKeys = None,
    key_prefix: str = "",
    limit: Limit = 20,
    offset: Offset = 0,
) -> Images:
    """Images with their state and annotations, newest first."""
    with backend.reading() as db:
        found = images.listed(db, key, key_prefix, limit + 1, offset)
    return Images(
        results=[Image(**row._asdict()) for row in found[:limit]], next=next_page(request, found, limit, offset)
    )


@router.get("/images/{key:path}")
def read_image(backend: Shared, key: str, why: bool = False) -> TaggedImage:
    """One image's tags, and on request the reasons for each."""
    image = _read(backend, key)
    if why:
        with backend.bench() as (bench, db):
            reasons = explain(bench, db, images.find(db, key).id, [row.tag for row in image.tags])
        for row in image.tags:
            row.why = reasons.get(row.tag)
    return image


@router.delete("/images/{key:path}", status_code=204)
def delete_image(backend: Shared, key: str) -> None:
    """Remove an image with its evidence and results. A file on disk stays."""
    with backend.writing() as db:
        if not images.delete(db, [key]):
            raise no_image(key)


@router.delete("/images", status_code=204)
def delete_image_by_query(backend: Shared, key: Key) -> None:
    """The same, for any key: a path cannot carry one such as `..`."""
    delete_image(backend, key)


@router.get("/previews", response_class=Response, responses={200: {"content": {"image/jpeg": {}, "image/svg+xml": {}}}})
def preview(
    request: Request, backend: Shared, key: Key, version: Annotated[str, Query(description=VERSION)] = ""
) -> Response:
    """A JPEG of up to 512 pixels without metadata, or a placeholder while there is none."""
    with backend.reading() as db:
        if not (found := descriptions.previews(db, [key])):
            raise no_image(key)
    if (content := found[key]) is None:
        return Response(NO_PREVIEW, media_type="image/svg+xml")
    # A key can get another picture at any time, so the browser asks before it shows its copy.
    headers = {"ETag": f'"{hashlib.sha256(content).hexdigest()[:32]}"'}
    if headers["ETag"] in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    return Response(bytes(content), media_type="image/jpeg", headers=headers)

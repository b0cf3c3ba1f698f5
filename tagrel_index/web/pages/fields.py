"""The pages of the fields: how far each is filled in, and the items that have no value."""

from functools import partial

from fastapi import APIRouter, Request, Response

from tagrel_index.store.catalogue import items
from tagrel_index.store.jobs import status, tag_status
from tagrel_index.store.models import tagging
from tagrel_index.store.vocabulary import fields, missing_values
from tagrel_index.web.backend import Shared
from tagrel_index.web.rendering import render, url
from tagrel_index.web.shapes import PageNumber, Tag

router = APIRouter()

ITEMS_PER_PAGE = 60
COUNTED = 10_000
"""The pages count among this many of the newest items."""


@router.get("/fields")
def fields_page(request: Request, backend: Shared) -> Response:
    with backend.reading() as db:
        busy, found = tag_status.is_changing(db), fields.listed(db)
        return render(
            request,
            "fields.html",
            fields=found,
            counts=found and backend.recent.answer(db, "missing values", partial(missing_values.counted, db, COUNTED)),
            estimates={row.field: row.in_words() for row in tagging.listed(db)},
            # Counting is slow, so the page follows the workers only while a new field waits for its values.
            busy=busy and any(not row.tags for row in found),
            workers=status.any_worker(db),
        )


@router.get("/field")
def field_page(request: Request, backend: Shared, name: Tag, page: PageNumber = 1) -> Response:
    skipped = (page - 1) * ITEMS_PER_PAGE
    with backend.writing() as db:  # the rows are streamed, which takes a transaction
        field = fields.named(db, name)
        found = list(missing_values.listed(db, field, ITEMS_PER_PAGE + 1, skipped))
        return render(
            request,
            "field.html",
            field=field,
            page=page,
            skipped=skipped,
            counted=COUNTED,
            here=partial(url, "/field", name=field),
            missing=found[:ITEMS_PER_PAGE],
            more=len(found) > ITEMS_PER_PAGE,
            catalogued=items.of_images(db, [row.image for row in found]),
        )

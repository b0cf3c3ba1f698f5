"""The page of the groups of copies, and of the images that a person set apart from theirs."""

from functools import partial

from fastapi import APIRouter, Request, Response

from tagrel_index.store.catalogue import items
from tagrel_index.store.inputs import owner_tags
from tagrel_index.store.jobs import status
from tagrel_index.store.search import copies
from tagrel_index.web.backend import Shared
from tagrel_index.web.rendering import render, url
from tagrel_index.web.shapes import Key, PageNumber

router = APIRouter()

ROWS_PER_PAGE = 20


@router.get("/duplicates")
def duplicates_page(request: Request, backend: Shared, key: Key | None = None, page: PageNumber = 1) -> Response:
    """With a key, only that image's group."""
    offset = (page - 1) * ROWS_PER_PAGE
    with backend.reading() as db:
        busy = copies.is_matching(db)  # A page stops refreshing once nothing is busy, so this is read first.
        groups = copies.listed(db, key, ROWS_PER_PAGE + 1, offset)
        separated = copies.separated(db, ROWS_PER_PAGE + 1, offset)
        keys = [image for group in groups for image in group.images]
        return render(
            request,
            "duplicates.html",
            key=key,
            page=page,
            here=partial(url, "/duplicates", key=key),
            groups=groups[:ROWS_PER_PAGE],
            separated=separated[:ROWS_PER_PAGE],
            more=max(len(groups), len(separated)) > ROWS_PER_PAGE,
            totals=copies.counted(db),
            catalogued=items.of_images(db, keys),
            written=owner_tags.of_images(db, keys),
            busy=busy,
            workers=status.any_worker(db),
        )

"""The page of one image: its tags, and the reasons for each."""

from fastapi import APIRouter, Request, Response

from tagrel_index.errors import InputError
from tagrel_index.pipeline.questions.explain import explain
from tagrel_index.store import (
    copies,
    images,
    judgments,
    relevance,
    search,
    status,
)
from tagrel_index.web.backend import Shared
from tagrel_index.web.rendering import render
from tagrel_index.web.shapes import Key, no_image

router = APIRouter()

SHOWN_EXAMPLES = 24


@router.get("/image")
def image_page(request: Request, backend: Shared, key: Key) -> Response:
    with backend.bench() as (bench, db):
        if not (found := images.listed(db, [key])):
            raise no_image(key)
        [image] = found
        tags = relevance.of_image(db, key, relevance.likeliest_tags(db, key, len(image.annotations) + 3))
        why = explain(bench, db, image.id, [row.tag for row in tags])
        try:
            similar = [row.image_key for row in search.find(db, search.Query(like_image=key), 12)]
        except InputError:
            similar = []  # it has no vector yet, and the page says so
        workers, answers = status.any_worker(db), judgments.standing_answers(db, [key])
        copied = [other for group in copies.listed(db, key) for other in group.images if other != key][:SHOWN_EXAMPLES]
    return render(
        request,
        "image.html",
        image=image,
        tags=tags,
        answers=answers,
        why=why,
        similar=similar,
        copies=copied,
        workers=workers,
    )

"""The page of one image: its tags, and the reasons for each."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from tagrel_index.errors import InputError
from tagrel_index.pipeline.questions.explain import explain
from tagrel_index.store.audits import stakes
from tagrel_index.store.catalogue import items
from tagrel_index.store.database import stored_settings
from tagrel_index.store.inputs import feature_sets, images, owner_tags, parts, windows
from tagrel_index.store.jobs import status
from tagrel_index.store.results import boxes, relevance
from tagrel_index.store.review import card_states, judgments
from tagrel_index.store.search import copies, searches, texts
from tagrel_index.store.vocabulary import fields, tag_usage
from tagrel_index.web.backend import Shared
from tagrel_index.web.rendering import render
from tagrel_index.web.shapes import Key, Tag, Words, no_image

router = APIRouter()

LESS_LIKELY_TAGS = 3
SHOWN_SIMILAR = 12
SHOWN_COPIES = 24
SHOWN_PARTS = 24
MOST_KEPT_TAGS = 30


@router.get("/image")
def image_page(
    request: Request,
    backend: Shared,
    key: Key,
    also: Annotated[list[Tag] | None, Query(max_length=MOST_KEPT_TAGS)] = None,
    searched: Annotated[list[Tag] | None, Query(max_length=MOST_KEPT_TAGS)] = None,
    words: Words = "",
) -> Response:
    """`also` names more tags to list. The page refreshes itself with those that it shows, so that none vanishes.

    `searched` and `words` are from the search that led here. Its tags are listed, and its words marked in the text.
    """
    with backend.reading() as db:
        if not (found := images.listed(db, [key])):
            raise no_image(key)
        [image] = found
        likeliest = relevance.likeliest_tags(db, key, LESS_LIKELY_TAGS)
        sought = [usage.tag for usage in tag_usage.of(db, searched or []) if usage.exists]  # and not a file's name
        tags = relevance.of_image(db, key, [*likeliest, *sought, *(also or ())])
        names = [row.tag for row in tags]
        try:
            like_it = searches.find(db, searches.Query(like_image=key), SHOWN_SIMILAR, replica=backend.replica)
            similar = [row.image_key for row in like_it]
        except InputError:
            similar = []  # The image has no vector yet, which the page says.
    # The workbench is taken only now. The search above may wait seconds for workers, and others need it meanwhile.
    with backend.bench() as (bench, db):
        why = explain(bench, db, image.id, names)
    with backend.reading() as db:
        copied = [other for group in copies.listed(db, key) for other in group.images if other != key]
        own = card_states.of(db, request.state.visitor.name, [(key, name) for name in names])
        file = parts.file_around(db, image.id)
        return render(
            request,
            "image.html",
            image=image,
            item=items.of_images(db, [key]).get(key),
            is_upload=key.startswith(images.UPLOADS),
            tags=tags,
            kept=[row.tag for row in tags if not row.user_tagged][:MOST_KEPT_TAGS],
            blocked={usage.tag for usage in tag_usage.of(db, names) if usage.blocked},
            answers=judgments.standing_answers(db, [key]),
            lit={name: state.relevant for name, state in zip(names, own, strict=True)},
            searched=sought,
            lapsing=stakes.audits(db, names),
            # That an image has only one `subject` is a guess, unless an admin declared it.
            fields=[
                row for row in fields.listed(db) if row.tags and (row.field != "subject" or row.origin == "declared")
            ],
            field_values=fields.of_images(db, [key]),
            why=why,
            places=boxes.of_pairs(db, [(key, row.tag) for row in tags if row.judgment is not False]),
            text=texts.of_image(db, key),
            language=stored_settings.read(db).language,
            words=words,
            file=file,
            nearby_parts=file and _around(key, file.parts),
            file_tags=file and owner_tags.of_images(db, [file.key]),
            has_windows=(stored := feature_sets.active(db)) and windows.exist(db, stored.id),
            similar=similar,
            copies=copied[:SHOWN_COPIES],
            workers=status.any_worker(db),
        )


def _around(key: str, keys: list[str]) -> list[str]:
    first = max(keys.index(key) - SHOWN_PARTS // 2, 0) if key in keys else 0
    return keys[first : first + SHOWN_PARTS]

"""The pages of review: the queues, and the history of what people answered."""

from functools import partial

from fastapi import APIRouter, Request, Response

from tagrel_index.store.audits import stakes
from tagrel_index.store.catalogue import items
from tagrel_index.store.jobs import tag_status
from tagrel_index.store.results import boxes
from tagrel_index.store.review import review_history, review_queues
from tagrel_index.store.vocabulary import fields
from tagrel_index.web.backend import Shared
from tagrel_index.web.card_assignment import deal
from tagrel_index.web.rendering import render, url
from tagrel_index.web.rights import Asking
from tagrel_index.web.shapes import Limit, PageNumber, Where, Words

router = APIRouter()

JUDGMENTS_PER_PAGE = 50
SHOWN_SITTINGS = 12


@router.get("/review")
def review_page(
    request: Request,
    backend: Shared,
    visitor: Asking,
    where: Where,
    queue: review_queues.Queue = "doubtful",
    tag: Words = "",
    field: Words = "",
    limit: Limit = 24,
    shared: bool = False,
    tab: Words = "",
) -> Response:
    """With `shared`, the cards that other people hold are shown too."""
    with backend.reading() as db:
        standing = tag_status.of(db, tag) if tag else None
        field = field and fields.named(db, field)
    tag = standing.tag if standing else tag
    holder = None if shared else visitor.card_holder
    pairs, others = deal(
        backend,
        holder,
        lambda db, most: review_queues.queue(db, queue, tag or None, most, matching=where, field=field or None),
        limit,
        tab,
    )
    with backend.reading() as db:
        places = boxes.of_pairs(db, [(pair.image_key, pair.tag) for pair in pairs])
        catalogued, columns = items.of_images(db, [pair.image_key for pair in pairs]), items.further_columns(db)
        field_of = fields.by_value(db)
        lapsing = stakes.audits(db, [pair.tag for pair in pairs])
    here = partial(url, "/review", queue=queue, tag=tag, field=field, shared=shared, where=where)
    return render(
        request,
        "review.html",
        queue=queue,
        tag=tag,
        field=field,
        lapsing=lapsing,
        status=standing,
        pairs=pairs,
        places=places,
        field_of=field_of,
        others=others,
        here=here,
        where=where,
        catalogued=catalogued,
        columns=columns,
    )


@router.get("/history")
def history_page(request: Request, backend: Shared, reviewer: Words = "", page: PageNumber = 1) -> Response:
    which, offset = review_history.Filter(reviewer=reviewer or None), (page - 1) * JUDGMENTS_PER_PAGE
    with backend.writing() as db:  # the rows are streamed, which takes a transaction
        found = list(review_history.listed(db, which, JUDGMENTS_PER_PAGE + 1, offset))
        sittings = review_history.sittings(db, which.reviewer, SHOWN_SITTINGS)
    return render(
        request,
        "history.html",
        reviewer=reviewer,
        page=page,
        here=partial(url, "/history", reviewer=reviewer),
        judgments=found[:JUDGMENTS_PER_PAGE],
        more=len(found) > JUDGMENTS_PER_PAGE,
        sittings=sittings,
    )

"""The page of what is missing."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from tagrel_index.pipeline.questions.gaps import SHOWN_GROUPS, SHOWN_VALUES, find_gaps
from tagrel_index.store.catalogue import coverage, items
from tagrel_index.web.backend import Shared
from tagrel_index.web.rendering import render, url
from tagrel_index.web.shapes import Conditions

router = APIRouter()


@router.get("/gaps")
def gaps_page(request: Request, backend: Shared, where: Annotated[Conditions, Query(default_factory=list)]) -> Response:
    with backend.bench() as (bench, _), backend.writing() as db:
        gaps = find_gaps(bench, db, where)
    with backend.writing() as db:
        return render(
            request,
            "gaps.html",
            gaps=gaps,
            shown_groups=SHOWN_GROUPS,
            coverage=coverage.counted(db, coverage.places_of(db, []), where, SHOWN_VALUES),
            catalogued=items.of_images(db, [key for gap in gaps.groups[:SHOWN_GROUPS] for key in gap.examples]),
            columns=items.further_columns(db),
            where=where,
            here=partial(url, "/gaps"),
        )

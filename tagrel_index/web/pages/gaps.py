"""The page of what is missing."""

from functools import partial

from fastapi import APIRouter, Request, Response

from tagrel_index.pipeline.questions.gaps import SHOWN_GROUPS, SHOWN_VALUES, find_gaps
from tagrel_index.store.catalogue import coverage, items
from tagrel_index.web.backend import Shared
from tagrel_index.web.rendering import render, url
from tagrel_index.web.shapes import PageNumber, Where, Words

router = APIRouter()


@router.get("/gaps")
def gaps_page(
    request: Request,
    backend: Shared,
    where: Where,
    by: Words = "",
    page: PageNumber = 1,
) -> Response:
    """`by` names a column of the catalogue, all of whose values are then listed."""
    shown = slice((page - 1) * SHOWN_GROUPS, page * SHOWN_GROUPS)
    with backend.bench() as (bench, _), backend.writing() as db:
        gaps = find_gaps(bench, db, where)
    with backend.writing() as db:
        return render(
            request,
            "gaps.html",
            gaps=gaps,
            groups=[] if by else gaps.groups[shown],
            page=page,
            more=not by and len(gaps.groups) > shown.stop,
            by=by,
            coverage=coverage.counted(
                db, coverage.places_of(db, [by] if by else []), where, None if by else SHOWN_VALUES
            ),
            catalogued=items.of_images(db, [key for gap in gaps.groups[shown] for key in gap.examples]),
            columns=items.further_columns(db),
            where=where,
            here=partial(url, "/gaps", where=where, by=by),
        )

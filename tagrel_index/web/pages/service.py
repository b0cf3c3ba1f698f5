"""The pages about the service itself: how its work stands, and the routes of its API."""

from fastapi import APIRouter, Request, Response

from tagrel_index.store.jobs import failures, status
from tagrel_index.web.backend import Shared
from tagrel_index.web.rendering import render

router = APIRouter()

SHOWN_FAILURES = 100


@router.get("/status")
def status_page(request: Request, backend: Shared) -> Response:
    with backend.reading() as db:
        return render(
            request,
            "status.html",
            status=status.read(db, backend.settings),
            failures=failures.listed(db, SHOWN_FAILURES),
        )


@router.get("/docs")
async def api_page(request: Request) -> Response:
    return render(request, "api.html", schema=request.app.openapi())

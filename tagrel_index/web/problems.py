"""Answering every error: programs get its status and cause as JSON, and people get advice."""

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from starlette.exceptions import HTTPException

from tagrel_index.errors import InputError, SetupError, TagrelError
from tagrel_index.logs import without_secrets
from tagrel_index.store.database.connection import DATABASE_ERRORS, explain, is_outage
from tagrel_index.web.advice import advise
from tagrel_index.web.rendering import render, url

EXPECTED_ERRORS = (HTTPException, RequestValidationError, TagrelError, PoolTimeoutError, *DATABASE_ERRORS)
SHOWN_MISTAKES = 5
FROM_A_PAGE = "tagrel-page"
"""The header that the pages' scripts send, since a person will read their errors."""
# The HTTP status of a database error, by its SQLSTATE or by that code's first two characters. The classes that give 503
# are deadlocks, shortages and time-outs, so the same request may work a moment later.
_DATABASE_STATUS = {
    "P0002": 404,
    "55000": 409,
    "23503": 404,
    "42501": 403,
    "22": 422,
    "23": 422,
    "54": 422,
} | dict.fromkeys(("25", "40", "53", "55", "57"), 503)
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "2"}}


def answer(request: Request, error: Exception) -> Response:
    status, cause = _diagnose(error)
    cause = without_secrets(cause, request.app.state.backend.settings) if status >= 500 else cause
    path, query = request.scope["path"], request.scope["query_string"].decode("latin-1")
    response: Response
    if FROM_A_PAGE in request.headers:
        text, link = advise(error, status, cause)
        response = JSONResponse({"detail": text, "link": link and link._asdict()}, status)
    elif path.startswith(("/api/", "/metrics")) or "text/html" not in request.headers.get("accept", ""):
        response = JSONResponse({"detail": cause}, status)
    elif status == 401:
        return RedirectResponse(url("/sign-in", then=f"{path}?{query}".rstrip("?")), 303)
    else:
        response = render(request, "problem.html", status, code=status, advice=advise(error, status, cause))
    response.headers.update({**_HEADERS.get(status, {}), **(getattr(error, "headers", None) or {})})
    return response


def answer_errors(app: FastAPI) -> None:
    # Starlette logs only what reaches the handler of Exception. So each expected kind is registered by itself.
    for kind in (*EXPECTED_ERRORS, Exception):
        app.add_exception_handler(kind, answer)


def _diagnose(error: Exception) -> tuple[int, str]:
    match error:
        case HTTPException():
            return error.status_code, error.detail
        case RequestValidationError(body=bytes()):
            return 415, "send the body as JSON, with `Content-Type: application/json`"
        case RequestValidationError():
            mistakes = error.errors()[:SHOWN_MISTAKES]
            return 422, "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in mistakes)
        case InputError():
            return 422, str(error)
        case SetupError():
            return 503, str(error)
        case PoolTimeoutError():
            return 503, "every database connection is busy"
    if isinstance(error, DATABASE_ERRORS):
        code = getattr(getattr(error, "orig", error), "pgcode", None) or ""
        status = 503 if is_outage(error) else _DATABASE_STATUS.get(code) or _DATABASE_STATUS.get(code[:2], 500)
        return status, explain(error)
    return 500, "the server failed; its log has the cause"

"""The checks that every request passes before its body is read. They cover every route, new ones included."""

import re
from urllib.parse import unquote_to_bytes

from fastapi import Request
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tagrel_index.settings import Settings
from tagrel_index.web.advice import Link, Refusal
from tagrel_index.web.problems import EXPECTED_ERRORS, answer
from tagrel_index.web.rights import Doorkeeper, Right, Visitor

MAX_JSON_MB = 16
FORM_ALLOWANCE = 1 << 20  # bytes that an upload may have beyond its file, for the form's other fields

# These paths need no token.
_OPEN = re.compile(r"/(api/v1/health|openapi\.json|sign-in|sign-out|static/.*)")
# These answer everyone alike, so the visitor is not looked up in the database.
_SAME_FOR_ALL = re.compile(r"/(api/v1/health|static/.*)")
_JUDGING = re.compile(r"/api/v1/judgments(/\d+)?")
_SEARCH = "/api/v1/search"  # A POST to it carries a picture to search by, and changes nothing.
_CARDS = "/cards"  # Anybody may ask it what is stored. It checks the right to answer by itself.
_SIGN_IN = Link("Sign in", "/sign-in")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "private, no-cache",
}


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._settings = settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request, received = Request(scope), 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            self._check_size(request, received)
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        request.state.visitor = Visitor()
        try:
            if not _SAME_FOR_ALL.fullmatch(scope["path"]):
                request.state.visitor = await _recognise(request)
            self._check(request)
        except EXPECTED_ERRORS as error:
            return await answer(request, error)(scope, receive, send_with_headers)
        await self._app(scope, receive_within_limit, send_with_headers)

    def _check(self, request: Request) -> None:
        path, writes = request.scope["path"], request.method not in ("GET", "HEAD", "OPTIONS")
        if writes and _is_cross_site(request):
            raise HTTPException(403, "a page of another site may not change anything here")
        if not _OPEN.fullmatch(path):
            right, changes = request.state.visitor.right, writes and path not in (_SEARCH, _CARDS)
            if right is Right.NONE:
                cause = "this needs a valid token, sent as `Authorization: Bearer TOKEN`"
                raise Refusal(401, cause, "You are signed out.", _SIGN_IN)
            if changes and right is Right.READ:
                cause = "the read token cannot change anything; this needs the admin token"
                raise Refusal(403, cause, "You are signed in to read only, so nothing was changed.", _SIGN_IN)
            if changes and right is Right.REVIEW and not _JUDGING.fullmatch(path):
                cause = "a reviewer may give and withdraw judgments; this needs an admin's token"
                raise Refusal(403, cause, "Only an admin may do this, and you are signed in as a reviewer.", _SIGN_IN)
        if "\0" in path or b"\0" in unquote_to_bytes(request.scope["query_string"]):
            raise HTTPException(400, "the address holds a NUL character, which no key or tag can")
        self._check_size(request, int(request.headers.get("content-length", 0)))

    def _check_size(self, request: Request, size: int) -> None:
        if request.scope["path"] in ("/api/v1/images", "/api/v1/models/import", _SEARCH):
            check_upload_size(self._settings, size - FORM_ALLOWANCE)
        elif size > MAX_JSON_MB << 20:
            raise HTTPException(413, f"a request may have {MAX_JSON_MB} MB; send it in parts, or use `tagrel import`")


async def _recognise(request: Request) -> Visitor:
    doorkeeper: Doorkeeper = request.app.state.doorkeeper
    if doorkeeper.asks_database(request):
        return await run_in_threadpool(doorkeeper.recognise, request)
    return doorkeeper.recognise(request)


def check_upload_size(settings: Settings, size: int) -> None:
    if size > settings.max_upload_mb << 20:
        raise HTTPException(413, f"an upload may have {settings.max_upload_mb} MB; TAGREL_MAX_UPLOAD_MB sets that")


def _is_cross_site(request: Request) -> bool:
    """Browsers name the site that a request comes from, in headers that a page cannot forge. Programs send neither."""
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2].lower() != request.headers.get("host", "").lower()

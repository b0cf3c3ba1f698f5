"""Exchanging a token for a browser's cookie."""

import re
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from tagrel_index.store.review import tokens
from tagrel_index.web.backend import Shared
from tagrel_index.web.rendering import render
from tagrel_index.web.rights import cookie_name

router = APIRouter()

_OWN_PAGE = re.compile(r"/[a-z]*(\?[!-~]*)?")


@router.get("/sign-in")
def sign_in_page(request: Request, then: str = "/", token: str | None = None) -> Response:
    """The form, or the link that the server printed. A lasting token is never taken from an address."""
    if token is None:
        return _form(request, then)
    if request.app.state.doorkeeper.is_owners(token):
        return sign_in(request, token, then)
    return _form(request, then, refused="That link does not sign you in. Each start of the server makes a new one.")


@router.post("/sign-in")
def sign_in(request: Request, token: Annotated[str, Form()] = "", then: Annotated[str, Form()] = "/") -> Response:
    if not (cookie := request.app.state.doorkeeper.sign_in(request, token.strip())):
        return _form(request, then, refused="That token is not this server's.")
    response = RedirectResponse(then if _OWN_PAGE.fullmatch(then) else "/", 303)
    # Behind a TLS proxy this request arrives as plain HTTP. The Origin header still shows that the browser used HTTPS.
    secure = request.scope["scheme"] == "https" or request.headers.get("origin", "").startswith("https:")
    response.set_cookie(cookie_name(request), cookie, httponly=True, samesite="lax", secure=secure)
    return response


@router.post("/sign-out")
def sign_out(request: Request, backend: Shared) -> Response:
    with backend.writing() as db:
        tokens.end_session(db, request.cookies.get(cookie_name(request), ""))
    response = RedirectResponse("/sign-in", 303)
    response.delete_cookie(cookie_name(request))
    return response


def _form(request: Request, then: str, refused: str | None = None) -> Response:
    has_link = request.app.state.doorkeeper.owner_token is not None
    return render(request, "sign_in.html", 403 if refused else 200, then=then, refused=refused, has_link=has_link)

"""Exchanging a token for a browser's cookie."""

import re
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from tagrel_index.store.review import tokens
from tagrel_index.web.backend import Shared
from tagrel_index.web.rendering import render
from tagrel_index.web.rights import COOKIE

router = APIRouter()

_OWN_PAGE = re.compile(r"/[a-z]*(\?[!-~]*)?")


@router.get("/sign-in")
async def sign_in_page(request: Request, then: str = "/") -> Response:
    return render(request, "sign_in.html", then=then, refused=False)


@router.post("/sign-in")
def sign_in(request: Request, token: Annotated[str, Form()] = "", then: Annotated[str, Form()] = "/") -> Response:
    if not (cookie := request.app.state.doorkeeper.sign_in(request, token.strip())):
        return render(request, "sign_in.html", 403, then=then, refused=True)
    response = RedirectResponse(then if _OWN_PAGE.fullmatch(then) else "/", 303)
    # Behind a TLS proxy this request arrives as plain HTTP. The Origin header still shows that the browser used HTTPS.
    secure = request.scope["scheme"] == "https" or request.headers.get("origin", "").startswith("https:")
    response.set_cookie(COOKIE, cookie, httponly=True, samesite="lax", secure=secure)
    return response


@router.post("/sign-out")
def sign_out(request: Request, backend: Shared) -> Response:
    with backend.writing() as db:
        tokens.end_session(db, request.cookies.get(COOKIE, ""))
    response = RedirectResponse("/sign-in", 303)
    response.delete_cookie(COOKIE)
    return response

"""Exchanging a token for a browser's cookie."""

import re
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from tagrel_index.web.backend import Shared
from tagrel_index.web.rendering import render
from tagrel_index.web.rights import COOKIE, right_of_session, session_for

router = APIRouter()

_OWN_PAGE = re.compile(r"/[a-z]*(\?[!-~]*)?")


@router.get("/sign-in")
async def sign_in_page(request: Request, then: str = "/") -> Response:
    return render(request, "sign_in.html", then=then, refused=False)


@router.post("/sign-in")
async def sign_in(
    request: Request, backend: Shared, token: Annotated[str, Form()] = "", then: Annotated[str, Form()] = "/"
) -> Response:
    session = session_for(token.strip())
    if not right_of_session(session, backend.settings):
        return render(request, "sign_in.html", 403, then=then, refused=True)
    response = RedirectResponse(then if _OWN_PAGE.fullmatch(then) else "/", 303)
    response.set_cookie(COOKIE, session, httponly=True, samesite="lax", secure=request.scope["scheme"] == "https")
    return response


@router.post("/sign-out")
async def sign_out() -> Response:
    response = RedirectResponse("/sign-in", 303)
    response.delete_cookie(COOKIE)
    return response

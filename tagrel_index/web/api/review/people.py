"""People's own tokens."""

from datetime import datetime

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel, Field

from tagrel_index.store.review import tokens
from tagrel_index.web.backend import Shared
from tagrel_index.web.shapes import Name, Posted

router = APIRouter(tags=["people"])


class NewToken(Posted):
    name: Name
    role: tokens.Role = "reviewer"


class Issued(BaseModel):
    token: str = Field(description="It is shown only this once.")


class Token(BaseModel):
    name: str
    role: tokens.Role
    created_at: datetime
    revoked_at: datetime | None


class Tokens(BaseModel):
    results: list[Token]


@router.get("/tokens")
def list_tokens(backend: Shared) -> Tokens:
    """Who has a token. The tokens themselves are stored nowhere."""
    with backend.reading() as db:
        return Tokens(results=[Token(**row._asdict()) for row in tokens.listed(db)])


@router.post("/tokens", status_code=201)
def add_token(backend: Shared, asked: NewToken) -> Issued:
    """Make a token for a person. Their judgments carry this name."""
    with backend.writing() as db:
        return Issued(token=tokens.issue(db, asked.name, asked.role))


@router.delete("/tokens", status_code=204)
def revoke_tokens(backend: Shared, name: Name) -> None:
    """End a person's tokens and sessions at once. Their judgments stay."""
    with backend.writing() as db:
        if not tokens.revoke(db, name):
            raise HTTPException(404, f"{name!r} has no token")

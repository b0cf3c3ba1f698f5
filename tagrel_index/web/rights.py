"""Who is asking, and what they may do."""

import hmac
import secrets
import threading
from dataclasses import dataclass
from enum import IntEnum
from typing import Annotated

from cachetools import TTLCache
from fastapi import Depends, HTTPException, Request

from tagrel_index.store.review import tokens
from tagrel_index.web.backend import Backend

MOST_GUESSES = 10
SECONDS_OF_THROTTLING = 60


class Right(IntEnum):
    NONE = 0
    READ = 1
    REVIEW = 2
    ADMINISTER = 3


_RIGHT_OF_ROLE = {"reader": Right.READ, "reviewer": Right.REVIEW, "admin": Right.ADMINISTER}


@dataclass(frozen=True)
class Visitor:
    right: Right = Right.NONE
    name: str = "admin"
    """The name that their judgments are stored under."""
    has_own_token: bool = False
    session: str | None = None
    """Identifies the browser that signed in. It is a digest of the cookie, so it cannot be used to sign in."""

    @property
    def card_holder(self) -> str | None:
        """Whom review cards are reserved for. None if the visitor may not judge, or has no token or session."""
        if self.right < Right.REVIEW:
            return None
        return f"person {self.name}" if self.has_own_token else self.session


async def _visitor(request: Request) -> Visitor:
    visitor: Visitor = request.state.visitor
    return visitor


Asking = Annotated[Visitor, Depends(_visitor)]


def cookie_name(request: Request) -> str:
    """Browsers share cookies between a host's ports, so two servers on one machine would sign each other out."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"tagrel_session_{port}" if port.isascii() and port.isdigit() else "tagrel_session"


class Doorkeeper:
    """Recognises tokens and sessions, and slows down whoever guesses."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        settings = backend.settings
        shared = {Right.ADMINISTER: settings.admin_token, Right.READ: settings.read_token}
        self._shared = {right: token.get_secret_value() for right, token in shared.items() if token}
        # Without an admin token, whoever starts the server is shown this one. It is stored nowhere and ends with the
        # process, so an old terminal or log gives nothing away.
        self.owner_token = None if settings.admin_token else secrets.token_urlsafe(32)
        self._guesses = TTLCache[str, frozenset[bytes]](maxsize=100_000, ttl=SECONDS_OF_THROTTLING)
        self._guesses_in_use = threading.Lock()

    def recognise(self, request: Request) -> Visitor:
        if (token := _bearer(request)) is not None:
            return self._try(request, token)[0]
        if cookie := request.cookies.get(cookie_name(request)):
            return self._of_session(cookie)
        return Visitor()

    def asks_database(self, request: Request) -> bool:
        """Whether `recognise` may have to. Personal tokens and sessions are never kept, so they end at once."""
        token = _bearer(request)
        return cookie_name(request) in request.cookies if token is None else token.startswith(tokens.PREFIX)

    def is_owners(self, token: str) -> bool:
        return self.owner_token is not None and _are_equal(token, self.owner_token)

    def sign_in(self, request: Request, token: str) -> str | None:
        """The cookie of a new session, or None for a wrong token."""
        visitor, token_id = self._try(request, token)
        if not visitor.right:
            return None
        cookie = secrets.token_urlsafe(32)
        with self._backend.writing() as db:
            if self.is_owners(token):  # The session outlasts the token, so a restart does not sign the owner out.
                tokens.open_session(db, cookie, owner=visitor.name)
            elif token_id:
                tokens.open_session(db, cookie, token_id=token_id)
            else:
                tokens.open_session(db, cookie, seal=_seal(cookie, token))
        return cookie

    def _try(self, request: Request, token: str) -> tuple[Visitor, int | None]:
        """Find whose token this is, and the id of its row if it is a personal one.

        Only different wrong tokens count as guesses. So a program that keeps sending one revoked token does not lock
        out the people at its address.
        """
        if self.is_owners(token):  # It is too long to guess, so others' guesses need not lock the owner out.
            return Visitor(Right.ADMINISTER, self._backend.settings.reviewer, has_own_token=True), None
        address = request.client.host if request.client else ""
        with self._guesses_in_use:
            guessed = self._guesses.get(address, frozenset())
            if len(guessed) >= MOST_GUESSES:
                cause = "too many wrong tokens came from this address; try again in a minute"
                raise HTTPException(429, cause, {"Retry-After": str(SECONDS_OF_THROTTLING)})
            for right, shared in self._shared.items():
                if _are_equal(token, shared):
                    return Visitor(right), None
            if not token.startswith(tokens.PREFIX):
                return self._wrong(address, token)
        with self._backend.reading() as db:
            if own := tokens.valid(db, token):
                return Visitor(_RIGHT_OF_ROLE[own.role], own.name, has_own_token=True), own.id
        with self._guesses_in_use:
            return self._wrong(address, token)

    def _wrong(self, address: str, token: str) -> tuple[Visitor, None]:
        guessed = self._guesses.get(address, frozenset())
        if tokens.digest(token) not in guessed:
            self._guesses[address] = guessed | {tokens.digest(token)}
        return Visitor(), None

    def _of_session(self, cookie: str) -> Visitor:
        with self._backend.reading() as db:
            found = tokens.session(db, cookie)
        session = tokens.digest(cookie).hex()
        if found and found.name and found.role:
            return Visitor(_RIGHT_OF_ROLE[found.role], found.name, has_own_token=True, session=session)
        for right, shared in self._shared.items():
            if found and found.seal and hmac.compare_digest(bytes(found.seal), _seal(cookie, shared)):
                return Visitor(right, session=session)
        return Visitor()


def _bearer(request: Request) -> str | None:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


def _are_equal(token: str, other: str) -> bool:
    return hmac.compare_digest(tokens.digest(token), tokens.digest(other))


def _seal(cookie: str, token: str) -> bytes:
    """Ties a session to a shared token without storing the token. Changing the token then ends the session."""
    return hmac.digest(cookie.encode(), token.encode(), "sha256")
